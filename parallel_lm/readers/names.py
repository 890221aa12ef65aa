"""Languages, as the names of files, columns and fields give them."""

import functools
import itertools
import re
from collections.abc import Iterable, Sequence

from parallel_lm import languages
from parallel_lm.errors import UserError
from parallel_lm.languages import ENGLISH
from parallel_lm.readers.lines import plain_name

_WITH_SCRIPT = r"[a-z]{3}_[A-Z][a-z]{3}"
_CODE = r"[A-Za-z]{2,10}?(?:_[A-Za-z]{2}|_[A-Z][a-z]{3})?"
_PAIR = re.compile(rf"(?<![^._ -])(?=({_CODE})[-_]({_CODE})(?![^._ -]))")
_LOCALES = {"en-gb", "en-us", "es-mx", "fr-ca", "pt-br", "zh-cn", "zh-hk", "zh-tw"}


@functools.lru_cache(maxsize=4096)
def language_in(word: str, wanted: tuple[str, ...] = ()) -> str | None:
    """The language that a word clearly names. `dev`, `src` and `all` are codes only by accident."""
    word = word.strip()
    if named := [code for code in wanted if languages.name(code).lower() == word.lower()]:
        return named[0]
    if not re.fullmatch(r"(?i)[a-z]+([_-]([a-z]{2}|[a-z]{4}|\d{3})){0,2}", word):
        return None
    try:
        code = languages.base(languages.normalize(word))
    except UserError:
        # CCAligned has codes of its own, such as tz_MA.
        return word[:2] if re.fullmatch(r"[a-z]{2}_[A-Z]{2}", word) else None
    if re.search(r"[_-](?!Hans|Hant|Hani)[a-z]{4}", word):  # `id_test` names no script.
        return None
    is_clear = code in (*languages.ALL, *wanted) or re.fullmatch(
        rf"(?i:[a-z]{{2}}([_-].*)?)|{_WITH_SCRIPT}", word
    )
    return code if is_clear else None


def named_pair(path: str) -> tuple[str, ...]:
    """The two languages of `WikiMatrix.de-en.tsv.gz`, in its order; else none."""
    pairs = []
    for first, second in _PAIR.findall(re.sub(r"([-_])to\1", "-", plain_name(path))):
        is_locale = f"{first}-{second}".lower() in _LOCALES
        is_region = is_locale or (first.islower() and second.isupper())  # de-AT
        codes = (language_in(first), language_in(second))
        if codes[0] and codes[1] and codes[0] != codes[1] and not is_region:
            pairs.append((codes[0], codes[1]))
    return next((pair for pair in pairs if ENGLISH in pair), pairs[0] if pairs else ())


def named_language(path: str, wanted: tuple[str, ...] = ()) -> tuple[str | None, str]:
    """The one language of `train.de.gz` or `deu_Latn/0.parquet`, and the path without it."""
    folder, words = path.rpartition("/")[0], plain_name(path).split(".")
    for index in reversed(range(len(words))):
        if named_pair(words[index]):
            return None, path
        if code := language_in(words[index].removeprefix("c4-"), wanted):
            return code, "/".join([folder, ".".join([*words[:index], "*", *words[index + 1 :]])])
    if found := re.findall(rf"/({_WITH_SCRIPT})(?=/|$)", folder):
        return language_in(found[-1]), path.replace(found[-1], "*")
    return None, path


def differing_languages(paths: Sequence[str], wanted: tuple[str, ...]) -> tuple[str, ...]:
    """The languages of two files like `a_en.txt` and `a_ceb.txt`, by the one word that differs.
    Such a word may be a code by accident, so this is only a hint."""
    if len(paths) != 2:
        return ()
    first, second = (re.split(r"[/._-]", path) for path in paths)
    differing = [words for words in itertools.zip_longest(first, second) if len(set(words)) > 1]
    if len(differing) != 1 or None in differing[0]:
        return ()
    try:
        codes = tuple(language_in(w, wanted) or languages.normalize(w) for w in differing[0])
    except UserError:
        return ()
    return codes if codes[0] != codes[1] else ()


def language_fields(names: Iterable[str], wanted: Sequence[str]) -> dict[str, str]:
    """Those of a header's or an object's names that stand for a language, by language."""
    words = {name: re.sub(r"(?i)[ _](text|sentence)s?\s*$", "", name) for name in names}
    fields = {code: n for n, word in words.items() if (code := language_in(word, tuple(wanted)))}
    if wanted:
        return {code: name for code, name in fields.items() if code in wanted}
    if len(words) > 2 and fields.get("id", "").strip().lower() == "id":
        del fields["id"]  # Among more than two names it is an identifier, not Indonesian.
    return fields


def pairings(codes: Sequence[str]) -> list[tuple[str, ...]]:
    """The records that texts in these languages make: beyond two, English with each other one."""
    if len(codes) <= 2 or ENGLISH not in codes:
        return [tuple(codes[:2])]
    return [(ENGLISH, code) for code in codes if code != ENGLISH]
