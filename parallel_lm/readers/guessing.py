"""What a corpus's columns hold when the user has not said. It refuses where two readings fit."""

import collections
import math
import operator
import re
import shlex
from collections.abc import Callable, Sequence
from typing import Any

from parallel_lm import languages
from parallel_lm.config.columns import is_positional, roles_and_places
from parallel_lm.errors import UserError
from parallel_lm.languages import ENGLISH, base
from parallel_lm.readers.cells import Cells
from parallel_lm.readers.lines import is_text, suffix_of
from parallel_lm.readers.names import field_language, language_in, named_pair, possible_language
from parallel_lm.readers.records import Input
from parallel_lm.readers.tables import (
    TITLE_ROWS,
    Header,
    find_keys,
    header_with,
    listed,
    value_at,
    without_blank_end,
)
from parallel_lm.readers.variants import stated_selection
from parallel_lm.runtime.progress import say

SPANS = "english_spans"
_TEXT = r"([ _-]?(text|sentence|segment))?"
_USUAL_NAMES = {
    "text": r"text|content|raw_content",
    "source": rf"(source|src|original){_TEXT}",
    "target": rf"(target|tgt|trg|translat(ed|ion)|ref(erence)?){_TEXT}",
    "source_language": r"(source|src)[ _-]?lang(uage)?",
    "target_language": r"(target|tgt|trg)[ _-]?lang(uage)?",
    "language_pair": r"lp|lang(uage)?[ _-]?pair",
    "score": r"score|margin|similarity",
    SPANS: SPANS,
}
# These names mean other things too, so they count only where the field holds languages.
_NAMES_OF_CODES = {
    "source_language": r"sl|from|lang(uage)?[ _-]?1|(source|src)[ _-]?(code|locale)",
    "target_language": r"tl|to|lang(uage)?[ _-]?2|(target|tgt|trg)[ _-]?(code|locale)",
    "language_pair": r"direction|pair|langs",
}
_OTHER_HEADING = re.compile(
    r"(source|target|src|tgt|trg|text|sentence|translation)([ _]?\w+)?|input|output|[a-z]+_?[12]"
)
_URL = re.compile(r"https?://\S*")
# These are words for a row's number or a machine's output more often than they are languages.
_DOUBTFUL = ("id", "no", "nr", "to", "ts", "mt")

Sample = Sequence[dict[str, Any]]


def as_number(value: Any) -> float | None:
    try:
        number = float(str(value).replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _mostly(test: Callable[[Any], Any], values: Sequence[Any]) -> bool:
    return 2 * sum(bool(test(value)) for value in values) > len(values)


def _is_number(value: Any) -> bool:
    return as_number(value) is not None


def _is_prose(value: Any) -> bool:
    """Whether it is more than a name or a number, in a script with spaces or without."""
    if not isinstance(value, str) or not any(map(str.isalpha, value)):
        return False
    words = value.split(maxsplit=3)
    is_label = any(map(str.isdigit, value)) and len(words) < 3 and value.isascii()
    return not is_label and (len(words) > 1 or not value.isascii())


def _is_row_id(value: Any) -> bool:
    """Such as `row-001` or `doc 12 line 3`."""
    words = str(value).split()
    return 2 * sum(any(map(str.isdigit, word)) for word in words) >= len(words) > 0


def _is_key(value: str) -> bool:
    """Such as `SNT.80188.1`."""
    return value.isascii() and _is_row_id(value) and len(value.split()) == 1


def _role_of(name: str, names: dict[str, str] = _USUAL_NAMES) -> str | None:
    name = name.strip().lower()
    return next((role for role, usual in names.items() if re.fullmatch(usual, name)), None)


def _is_code(value: Any) -> bool:
    """Whether it is a language or a pair of them, such as `de` or `en-de`."""
    is_word = isinstance(value, str) and len(value) < 40 and len(value.split()) == 1
    return is_word and bool(language_in(value) or named_pair(value))


def find_header(head: list[Cells], input_: Input) -> Header:
    places = [place for _, place in roles_and_places(input_.columns)]
    for names in (places, *([place] for place in places)):  # One of them may be misspelt.
        if found := header_with(names, head):
            return found
    filled = [[n for n, cell in enumerate(cells) if cell.strip()] for _, cells in head]
    widths = collections.Counter(places[-1] + 1 for places in filled if places)
    stated = len(input_.columns) * is_positional(input_.columns)
    width = stated or max(widths, key=lambda w: (w > 1, widths[w], w), default=1)
    is_full = [len(places) >= min(width, 2) for places in filled[: TITLE_ROWS + 1]]
    titles = is_full.index(True) if any(is_full) else 0
    rows = [cells for _, cells in head]
    has_gaps = len(filled[titles]) < width  # As a row of group names above the header has.
    if has_gaps and rows[titles + 2 :] and not _is_header(rows[titles], rows[titles + 1 :], input_):
        titles += _is_header(without_blank_end(rows[titles + 1]), rows[titles + 2 :], input_)
    first, body = rows[titles], rows[titles + 1 :]
    if not _is_header(without_blank_end(first), body, input_):
        _warn_of_a_possible_header(head[titles], body, input_)
        if input_.columns and not stated:  # A last column may be filled in only a few rows.
            width = max(width, min(map(len, rows[titles:])))
        return Header(titles, [""] * width)
    if not stated:
        width = max(len(without_blank_end(first)), min(width, len(first)))
    return Header(titles + 1, [*first, *[""] * width][:width])


def _warn_of_a_possible_header(first: Cells, body: list[list[str]], input_: Input) -> None:
    """Single words above nothing but sentences may be a header in words of the user's own."""
    names = [cell.strip() for cell in first[1]]
    are_words = len(names) > 1 and all(name.isalpha() and name.isascii() for name in names)
    if are_words and body and all(" " in "".join(row).strip() for row in body):
        roles = input_.columns or input_.languages
        if len(roles) == len(names) and "=" not in roles[0]:
            example = ",".join(map("=".join, zip(roles, names, strict=True)))
            say(
                f"warning: {input_.paths[0]}:{first[0]}: is read as text; if it is a header, "
                f"say so with --columns {example}, or the source's `columns`"
            )


def _is_header(first: list[str], body: list[list[str]], input_: Input) -> bool:
    """Words like `it` and `es`, or the codes that begin every row, make no header."""
    names = [cell.strip() for cell in first]
    below = [[row[n].strip() for row in body if row[n:]] for n in range(len(names))]
    if any(name.endswith(tuple(".!?。")) and _is_prose(name) for name in names):
        return False
    codes = {n: c for n, name in enumerate(names) if (c := _header_language(name, input_))}
    if len(names) > 2:
        codes = {n: code for n, code in codes.items() if not _mostly(language_in, below[n])}
    expected = {base(c) for c in (*input_.languages, *dict(roles_and_places(input_.columns)))}
    found = set(map(base, codes.values()))
    # In a file of English and German, `it` beside `es` is a pair of words.
    are_words = all(name.islower() and len(name) < 4 for name in names)
    is_foreign = are_words and len(names) == 2 == len(expected) and found.isdisjoint(expected)
    if len(set(codes.values())) > 1 and any(map(language_in, codes.values())) and not is_foreign:
        is_over_sentences = any(_mostly(lambda c: len(c.split()) > 2, below[n]) for n in codes)
        is_expected = len(found & expected) > 1 or len(input_.languages) < 2 > len(input_.columns)
        if is_expected or is_over_sentences or len(codes) > 2:
            return True
    headings = {n for n in map(str.lower, names) if _role_of(n) or _OTHER_HEADING.fullmatch(n)}
    known = len(headings) + bool(found and (headings or found & expected or len(names) < 2))
    tops_numbers = any(
        name and not _is_number(name) and cells and all(map(_is_number, cells))
        for name, cells in zip(names, below, strict=True)
    )
    return known >= min(2, len(names)) or (tops_numbers and len(names) > 2) or _are_keys(names)


def _header_language(name: str, input_: Input) -> str | None:
    """The file's own languages may also be named in one another, as in `Englisch` and `Deutsch`."""
    known = input_.languages if len(input_.languages) == 2 else ()
    named = (c for c in known for other in known if languages.is_name(name, c, written_in=other))
    return field_language(name, input_.wanted) or next(named, None)


def _are_keys(names: list[str]) -> bool:
    """Whether they are names such as a program gives: `text_a` and `text_b`."""
    return len(names) > 1 and all(re.fullmatch(r"[a-z]+(_[a-z0-9]+)+", name) for name in names)


def guess_roles(sample: Sample, input_: Input) -> dict[str, str]:
    """The name of the column or field for each role."""
    values = {name: [f[name] for f in sample if f[name] not in (None, "")] for name in sample[0]}
    is_delimited = input_.format in ("table", "csv")
    # In a list of words with nothing beside them, `it` and `es` are no codes.
    coded = [name for name in values if len(values) > 2 and _mostly(_is_code, values[name])]
    named = collections.defaultdict(list)
    for name in values:
        role = _role_of(name) or (_role_of(name, _NAMES_OF_CODES) if name in coded else None)
        if role and not any(isinstance(v, dict) for v in values[name]):
            named[role].append(name)
    usual = {role: names[0] for role, names in named.items() if role == "text" or not names[1:]}
    if "text" in usual:
        usual["text"] = min(named["text"], key=lambda name: name.strip().lower() != "text")
    if "score" in usual and not is_delimited and not all(map(_is_number, values[usual["score"]])):
        del usual["score"]

    def having(*roles: str) -> dict[str, str]:
        return {role: usual[role] for role in roles if role in usual}

    prose = [name for name in values if _mostly(_is_prose, values[name])]
    is_pair = (len(input_.languages) == 2 and len(prose) > 1) or (
        usual.get("target") in prose and usual["target"].strip().lower().startswith("translat")
    )
    is_document = "text" in usual and len(input_.wanted) < 2 and not (is_pair and not input_.wanted)
    document = having("text", SPANS) if is_document else {}
    if document and not is_delimited and usual["text"].strip().lower() == "text":
        return document
    labels = [name for name in coded if _role_of(name, _NAMES_OF_CODES)]
    sides = _language_fields({n: v for n, v in values.items() if n not in labels}, input_)
    unread = [n for n in prose if n not in sides.values() and not _mostly(_is_row_id, values[n])]
    if len(sides) > 1:
        if unread and not input_.wanted:
            say(f"warning: {input_.paths[0]}: no language is known for {listed(unread)}, so that "
                "text is not read; `columns` can name it")  # fmt: skip
        return sides | having("score")
    if "source" in usual and "target" in usual and not _has_rival_source(usual, sides, unread):
        if not having(*_NAMES_OF_CODES) and any(len(set(values[name])) > 1 for name in coded):
            raise UserError(_may_name_the_sides(usual, coded, values, input_))
        return having("source", "target", *_NAMES_OF_CODES, "score")
    if document and not sides and not (is_delimited and len(values) == len(input_.languages) == 2):
        return document
    if sides and len(input_.wanted) < 2 and (not unread or input_.wanted):
        return sides
    if is_delimited and (roles := _roles_by_look(values, sides, input_)):
        return roles
    if sides and not unread:
        raise UserError(lacks_languages(input_, list(sides)))
    if input_.format == "table" and len(values) == 1:
        raise UserError(
            f"{input_.paths[0]}: has no tab; if commas or semicolons separate its columns, name it "
            "NAME.csv, and if each line is a document, say so with --columns text"
        )
    raise UserError(
        f"{input_.paths[0]}: cannot tell what its columns ({listed(values)}) hold; "
        + advice(sample, input_)
        + "; if this one object holds all the rows, save each as a line of its own"
        * (len(sample) == 1 and suffix_of(input_.paths[0]) == "json")
    )


def _may_name_the_sides(
    usual: dict[str, str], coded: list[str], values: dict[str, list[Any]], input_: Input
) -> str:
    roles = ["source_language", "target_language"] if coded[1:] else ["target_language"]
    if pairs := [name for name in coded if named_pair(str(values[name][0]))]:
        roles, coded = ["language_pair"], pairs
    sides = f"source={usual['source']},target={usual['target']}"
    example = ",".join([sides, *map("=".join, zip(roles, coded, strict=False))])
    return (
        f"{input_.paths[0]}: its rows differ in the languages of {listed(coded)}; if those are the "
        f"texts' own, say so as in --columns {shlex.quote(example)}, or the source's `columns`, "
        f"and if not, name only {sides}"
    )


def _has_rival_source(usual: dict[str, str], sides: dict[str, str], prose: list[str]) -> bool:
    """Beside another text, `source` often says where a row came from, such as `news`."""
    named = (name for name in sides.values() if name.strip().lower() not in _DOUBTFUL)
    if usual.get("text") in prose or any(named):
        return True
    return usual["source"] not in prose and any(name not in usual.values() for name in prose)


def _language_fields(values: dict[str, list[Any]], input_: Input) -> dict[str, str]:
    """The fields that are named for a language and hold text, by language."""
    path, fields = input_.paths[0], dict[str, str]()
    has_prose = any(_mostly(_is_prose, cells) for cells in values.values())
    for name, cells in values.items():
        if not (code := _header_language(name, input_)):
            continue
        if _mostly(lambda cell: _is_number(cell) or not isinstance(cell, str), cells):
            continue
        is_doubtful = name.strip().lower() in _DOUBTFUL or base(code) not in languages.ALL
        is_wanted = base(code) in map(base, input_.wanted)
        if name.strip().lower() in _DOUBTFUL and cells and all(map(_is_row_id, cells)):
            continue
        if is_doubtful and not is_wanted and not _mostly(_is_prose, cells):
            has_digits = _mostly(lambda cell: any(map(str.isdigit, str(cell))), cells)
            if has_digits or input_.wanted:
                continue
            if has_prose and name.strip().lower() in _DOUBTFUL:
                say(f"warning: {path}: {name!r} is not read; if it is {languages.name(code)}, name "
                    "the languages with --langs, or the source's `languages`")  # fmt: skip
                continue
            if name.strip().lower() in _DOUBTFUL and cells:
                raise UserError(
                    f"{path}: {name!r} may be {languages.name(code)} or something else; name the "
                    f"languages, as in --langs en,{code}, or the source's `languages`"
                )
            if has_prose and cells and not language_in(code):
                continue
        # The name of a file such as en-pt_BR.tsv says which Portuguese its column `pt` is.
        variants = [c for c in input_.languages if base(c) == code and not input_.wanted]
        if (twin := fields.setdefault(variants[0] if variants else code, name)) != name:
            raise UserError(
                f"{path}: {twin!r} and {name!r} are both {code}; choose with --columns "
                + shlex.quote(",".join(f"{c}={n}" for c, n in fields.items()))
            )
    if not any(language_in(code, input_.wanted) for code in fields):
        return {}
    wanted = stated_selection(input_.wanted).labels(tuple(fields), path)
    if len(fields) > 1 and len(wanted) < min(2, len(input_.wanted)):
        raise UserError(lacks_languages(input_, list(fields)))
    return fields


def lacks_languages(input_: Input, found: Sequence[str]) -> str:
    return (
        f"{input_.paths[0]}: has {listed(found)}, and not {' and '.join(input_.wanted)}; "
        f"ask for those with --langs {','.join(found[:2])}, or the source's `languages`"
    )


def _roles_by_look(
    values: dict[str, list[Any]], sides: dict[str, str], input_: Input
) -> dict[str, str]:
    """Scores, addresses, credits and language codes show by their look. The rest are the texts."""
    kinds: dict[str, list[str]] = collections.defaultdict(list)
    for name, cells in values.items():
        cells = [cell.strip() for cell in cells]
        if len(values) <= max(1, len(input_.languages)):
            kind = "text"
        elif _mostly(_is_number, cells):  # A column of whole numbers counts the rows.
            kind = "skip" if all(map(str.isdigit, cells)) else "score"
        elif _mostly(lambda cell: _URL.fullmatch(cell) or cell.startswith("CC-BY"), cells):
            kind = "address"
        elif len(values) > 2 and cells and all(map(possible_language, cells)):
            kind = "language"
        else:
            kind = "text"
        kinds[kind].append(name)
    texts, codes = kinds["text"], list(input_.languages or ["text"])
    if kinds["address"] == ["2", "4"] and texts == ["1", "3", "5"]:  # CCAligned's documents.
        texts = texts[1:]
    if len(kinds["language"]) == len(texts) == 2:
        codes, texts = (
            ["source_language", "target_language", "source", "target"],
            kinds["language"] + texts,
        )
    elif len(kinds["language"]) == len(texts) == 1 and not codes[1:]:
        codes, texts = ["language", "text"], kinds["language"] + texts
    elif len(values) == 1 and not input_.languages:  # Another mark may separate its columns.
        return {}
    if len(texts) != len(codes) or kinds["score"][1:]:
        return {}
    columns = [values[name] for name in texts]
    if any(_mostly(_is_key, c) for c in columns) and any(_mostly(_is_prose, c) for c in columns):
        return {}  # A sentence beside its id is no pair.
    # A header that names one of two languages says which column is which.
    if len(codes) == 2 and any(
        base(c) in map(base, sides) and sides.get(c) != n for c, n in zip(codes, texts, strict=True)
    ):
        return {}
    return dict(zip(codes, texts, strict=True)) | dict(zip(["score"], kinds["score"], strict=False))


def advice(sample: Sample, input_: Input) -> str:
    """A setting that reads the longest texts, for the user to check and change."""
    sizes: collections.Counter[str] = collections.Counter()

    def measure(fields: dict[str, Any], prefix: str, depth: int) -> None:
        for number, (name, value) in enumerate(fields.items(), 1):
            place = prefix + (str(number) if re.search("[,=]", name) else name)
            if isinstance(value, dict) and depth:
                measure(value, f"{place}.", depth - 1)
            elif isinstance(value, str) and not (
                _URL.fullmatch(value) or _is_key(value) or _is_code(value)
            ):
                sizes[place] += len(value) * (1 + 3 * _is_prose(value))

    for fields in sample:
        measure(fields, "", 2)
    count = 1 if len(input_.languages) == 1 else 2
    longest = [place for place in sizes if place in dict(sizes.most_common(count))] or ["NAME"]
    texts = ([value_at(find_keys(place, f) or (), f) for f in sample] for place in longest)
    roles = ["text"] if len(longest) < 2 else input_.languages[:2] or likely_languages(*texts)
    if len(roles) == 2 and any(map(operator.eq, map(field_language, longest), roles[::-1])):
        roles = roles[::-1]
    example = shlex.quote(",".join(map("=".join, zip(roles, longest, strict=True))))
    return f"say what they hold, as in --columns {example}, or the source's `columns`"


def likely_languages(first: Sequence[Any], second: Sequence[Any]) -> tuple[str, ...]:
    """English for the side that looks more like it, and the likeliest language for the other.

    This never decides alone. It gives the example in a refusal, or chooses between two statements.
    """
    import py3langid

    def scores(side: Sequence[Any]) -> dict[str, float]:
        texts = (text[:200] for text in side if isinstance(text, str) and is_text(text))
        return dict(py3langid.rank(" ".join(texts)))

    sides = [scores(first), scores(second)]
    behind = [max(side.values()) - side.pop(ENGLISH) for side in sides]
    is_english_first = behind[0] <= behind[1]
    other = sides[is_english_first]
    code = possible_language(max(other, key=other.__getitem__)) or "de"
    return (ENGLISH, code) if is_english_first else (code, ENGLISH)
