"""Languages, as the names of files, columns and fields give them."""

import functools
import itertools
import re
from collections.abc import Collection, Sequence

from parallel_lm import languages
from parallel_lm.errors import UserError
from parallel_lm.languages import ENGLISH, base
from parallel_lm.readers.lines import plain_name

_WITH_SCRIPT = r"[a-z]{3}_[A-Z][a-z]{3}"
_CODE = r"[a-z]{2,3}(?:[-_][A-Z][a-z]{3})?(?:[-_](?:[A-Z]{2}|419))?|[A-Za-z]{2,12}"
_PAIR = re.compile(rf"(?<![^._ -])(?=({_CODE})[-_]({_CODE})(?![^._ -]))")
# In small letters, these would look like two languages.
_LOCALE = re.compile(
    r"(?i)(?<![a-z])(en.(gb|us)|es.mx|fr.ca|pt.(br|pt)|zh.(cn|hk|tw|han[st])|sr.(latn|cyrl))(?![a-z])"
)
# These are ISO 639 codes or names too, but in a file's name or a header they mean something else.
_COMMON_WORDS = {
    "all", "alt", "bak", "bin", "bpe", "col", "csv", "dat", "dev", "doc", "hyp", "ids", "idx",
    "key", "len", "lex", "log", "low", "max", "meta", "mix", "new", "num", "old", "out", "pos",
    "pre", "raw", "row", "seg", "set", "spm", "src", "sub", "sum", "tab", "tag", "tgt", "tmp",
    "top", "trg", "tst", "tsv", "txt", "uid", "url", "val", "web", "zip",
}  # fmt: skip


@functools.lru_cache(maxsize=4096)
def possible_language(word: str, wanted: tuple[str, ...] = ()) -> str | None:
    """The language that a word may name. Most words of three letters are some language's code."""
    word = word.strip()
    if len(word) > 40 or not word.isascii():
        return None
    if named := [code for code in wanted if languages.name(code).lower() == word.lower()]:
        return named[0]
    try:
        code = languages.parse(word)
    except UserError:
        # CCAligned has codes of its own, such as tz_MA.
        return word[:2] if re.fullmatch(r"[a-z]{2}_[A-Z]{2}", word) else None
    return None if word.lower() in _COMMON_WORDS and base(code) not in map(base, wanted) else code


@functools.lru_cache(maxsize=4096)
def language_in(word: str, wanted: tuple[str, ...] = ()) -> str | None:
    """The language that a word clearly names: one that is wanted, or has its script beside it,
    or has a two-letter code, or that the Unicode CLDR counts speakers of."""
    if not (code := possible_language(word, wanted)):
        return None
    word, language = word.strip(), base(code)
    is_clear = len(language) == 2 or language in map(base, wanted) or re.match(_WITH_SCRIPT, word)
    is_code = not word[:4].isalpha() or len(word) < 4
    return code if is_clear or (is_code and languages.has_speakers(language)) else None


def _as_locale(found: re.Match[str]) -> str:
    language, rest = found[0][:2].lower(), found[0][3:]
    if found[0][2] not in "-_":
        return found[0]
    return f"{language}_{rest.upper() if len(rest) == 2 else rest.title()}"


def named_pair(path: str, wanted: tuple[str, ...] = ()) -> tuple[str, ...]:
    """The two languages of `WikiMatrix.de-en.tsv.gz` in its order, or none."""
    name = _LOCALE.sub(_as_locale, re.sub(r"([-_])to\1", "-", plain_name(path)))
    pairs = []
    for words in _PAIR.findall(name):
        first, second = (language_in(w, wanted) or _without_tail(w, wanted) for w in words)
        # Beside English and a hyphen, the code of a rare language is no accident.
        if "-".join(words) in name.split(".") and ENGLISH in (first, second):
            first, second = (
                first or possible_language(words[0]),
                second or possible_language(words[1]),
            )
        is_region = words[0].islower() and words[1].isupper()  # As in de-AT.
        if first and second and first != second and not is_region:
            pairs.append((first, second))
    return next((pair for pair in pairs if ENGLISH in map(base, pair)), pairs[0] if pairs else ())


def _without_tail(word: str, wanted: tuple[str, ...]) -> str | None:
    """The language of `de_Test`, whose second part only looks like a script."""
    return language_in(re.split(r"[-_]", word)[0], wanted)


def named_language(
    path: str, wanted: tuple[str, ...] = (), patterns: Collection[str] = ()
) -> tuple[str | None, str]:
    """The one language of `train.de.gz` or `deu_Latn/0.parquet`, and the path with `*` for it.

    Where other files have that pattern, any ISO 639 code counts, however rare its language is.
    """
    folder, words = path.rpartition("/")[0], plain_name(path).split(".")
    for index in reversed(range(len(words))):
        if named_pair(words[index], wanted):
            return None, path
        pattern = "/".join([folder, ".".join([*words[:index], "*", *words[index + 1 :]])])
        find = possible_language if pattern in patterns else language_in
        if code := find(words[index].removeprefix("c4-"), wanted):
            return code, pattern
    if found := re.findall(rf"/({_WITH_SCRIPT})(?=/|$)", folder):
        return language_in(found[-1]), path.replace(found[-1], "*")
    return None, path


def differing_languages(paths: Sequence[str], wanted: tuple[str, ...]) -> tuple[str, ...]:
    """The languages of two files like `a_en.txt` and `a_ceb.txt`, by the one word that differs.
    Such a word may be a code by accident, so this is only a hint."""
    if len(paths) != 2:
        return ()
    word = r"(?<![^/._-])[a-z]{2,3}[-_](?:[A-Z]{2}|[A-Z][a-z]{3})(?![^/._-])|[^/._-]+"
    first, second = (re.findall(word, path) for path in paths)
    differing = [words for words in itertools.zip_longest(first, second) if len(set(words)) > 1]
    if len(differing) != 1 or None in differing[0]:
        return ()
    codes = [code for word in differing[0] if (code := possible_language(word, wanted))]
    return tuple(codes) if len(set(codes)) == 2 else ()


def field_language(name: str, wanted: tuple[str, ...] = ()) -> str | None:
    """The language that a column or field may be named for, as in `de`, `German` or `de_text`."""
    word = name.strip().removeprefix("translation.")
    word = re.sub(r"(?i)^(text|sentence)[ _]|[ _](text|sentence)s?$", "", word)
    if code := possible_language(word, wanted):
        return code
    # Translation tools write `Portuguese (pt-BR)`, and people `EN (source)`.
    parts = re.fullmatch(r"([^()]{2,40})\(([^()]{2,40})\)", word)
    outer = parts and language_in(parts[1], wanted)
    if not parts or not outer:
        return None
    inner = possible_language(parts[2], wanted)
    if inner and base(inner) == base(outer):
        return inner
    return outer if re.fullmatch(r"(?i)source|target|original|translation", parts[2]) else None
