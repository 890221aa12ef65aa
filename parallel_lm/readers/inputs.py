"""From a source's files and globs to inputs, each with its format and languages."""

import collections
import contextlib
import itertools
import pathlib
import zipfile

import fsspec

from parallel_lm.config.corpus import Source
from parallel_lm.errors import UserError
from parallel_lm.languages import ENGLISH
from parallel_lm.readers import tfds
from parallel_lm.readers.lines import (
    damaged,
    mostly_tabbed,
    open_bytes,
    plain_name,
    split_archive,
    unchecked_lines,
)
from parallel_lm.readers.names import (
    differing_languages,
    language_in,
    named_language,
    named_pair,
    pairings,
)
from parallel_lm.readers.records import Format, Input
from parallel_lm.runtime.files import fingerprint, is_remote, local_matches, missing
from parallel_lm.runtime.progress import say

_FORMATS: dict[str, Format] = {
    **dict.fromkeys(["jsonl", "json", "ndjson"], "jsonl"),
    **dict.fromkeys(["wet", "warc"], "wet"),
    **dict.fromkeys(["tsv", "tab"], "table"),
    "parquet": "parquet",
    "tmx": "tmx",
}
_REFUSED = {
    **dict.fromkeys(["tar", "tgz", "7z", "rar", "zip"], "unpack it first"),
    **dict.fromkeys(["csv", "xls", "xlsx", "ods"], "save it as tab-separated text, NAME.tsv"),
    **dict.fromkeys(["xml", "html", "sgm", "pdf", "docx"], "convert it to text or JSON lines"),
}
_BESIDE_MOSES = ("ids", "xml", "scores")
_NOTES = ("readme", "license", "licence", "citation", "_about", ".")


def find_inputs(source: Source) -> list[Input]:
    inputs, paths = [], []
    for pattern in source.files:
        if pattern.startswith(tfds.PREFIX):
            inputs += [Input("tfds", (part,), source.languages) for part in tfds.parts(pattern)]
            continue
        for path in _matches(pattern):
            if path.lower().endswith(".zip"):
                inputs += _inputs_of_zip(path, source)
            else:
                paths.append(path)
    return inputs + _inputs_of(list(dict.fromkeys(paths)), source)


def file_stamp(path: str) -> tuple[int, str]:
    """The size of a file, and a value that changes when the file does."""
    path = tfds.description(path) if path.startswith(tfds.PREFIX) else split_archive(path)[0]
    if not is_remote(path):
        status = pathlib.Path(path).stat()
        return status.st_size, str(status.st_mtime_ns)
    filesystem, inner = fsspec.url_to_fs(path)
    info = filesystem.info(inner)
    return info["size"], fingerprint([str(info.get(k)) for k in ("generation", "etag", "created")])


def _matches(pattern: str) -> list[str]:
    if is_remote(pattern):
        filesystem, inner = fsspec.url_to_fs(pattern)
        found = filesystem.glob(inner, detail=True).items()
        paths = [filesystem.unstrip_protocol(p) for p, info in found if info["type"] == "file"]
        paths = paths or [pattern] * bool(split_archive(pattern)[1])
    else:
        local = str(pathlib.Path(pattern).absolute())
        if pathlib.Path(local).is_dir():
            raise UserError(f"{pattern}: a folder; name its files, such as {pattern.rstrip('/')}/*")
        if pathlib.Path(split_archive(local)[0]).exists():
            return [local]
        paths = local_matches(pattern)
    if not paths:
        fix = "write several as [a, b]" if "," in pattern else "check the path"
        raise UserError(f"{missing(pattern)}; {fix}")
    return sorted(paths)


def _inputs_of_zip(path: str, source: Source) -> list[Input]:
    try:
        with open_bytes(path) as file:
            names = sorted(zipfile.ZipFile(file).namelist())
    except zipfile.BadZipFile as error:
        raise damaged(path, error) from None
    members = [f"{path}/{name}" for name in names if not name.endswith("/") and not _is_note(name)]
    if not members:
        raise UserError(f"{path}: holds no corpus file; check the path")
    pair = named_pair(path)
    if "_about.txt" in names and len(source.languages) != 1:
        # Tatoeba's files from manythings.org put English first, whatever their names say.
        codes = sorted(source.languages or pair, key=lambda code: code != ENGLISH)
        return [Input("table", (member,), tuple(codes), source.columns) for member in members]
    return _inputs_of(members, source, pair)


def _is_note(path: str) -> bool:
    return plain_name(path).lower().startswith(_NOTES)


def _suffix(path: str) -> str:
    return plain_name(path).rpartition(".")[2].lower()


def _stem(path: str) -> str:
    return f"{path.rpartition('/')[0]}/{plain_name(path).rpartition('.')[0]}"


def _inputs_of(paths: list[str], source: Source, pair: tuple[str, ...] = ()) -> list[Input]:
    sides = differing_languages(paths, source.languages)
    is_named = bool(sides) and set(sides) == set(source.languages)
    is_listed = len(paths) == len(source.files) == len(source.languages) == 2
    if (is_named or is_listed) and _by_order(paths, source):
        return [Input("aligned", tuple(paths), sides if is_named else source.languages)]
    inputs = []
    siblings: dict[str, dict[str, str]] = collections.defaultdict(dict)
    moses = {_stem(path) for path in paths if language_in(_suffix(path))}
    for path in paths:
        if _suffix(path) in _BESIDE_MOSES and _stem(path) in moses:
            continue
        if fix := _REFUSED.get(_suffix(path)):
            raise UserError(f"{path}: not a format that corpora are read from; {fix}")
        code, pattern = named_language(path, source.languages)
        form = "table" if source.columns else _FORMATS.get(_suffix(path))
        if source.columns and _FORMATS.get(_suffix(path), "table") != "table":
            raise UserError(f"{path}: `columns` is for tab-separated files; set `languages`")
        if not form and code and len(source.languages) != 1 and not _is_table(path, source):
            if (twin := siblings[pattern].setdefault(code, path)) != path:
                raise UserError(f"{path}: has the same name and language as {twin}; name only one")
            continue
        named = (code,) if code else named_pair(path) or pair
        codes = _languages(named, source.languages, form)
        if form or codes[1:]:
            inputs.append(Input(form or "table", (path,), codes, source.columns))
        else:
            inputs.append(_plain_text(path, codes))
    scores = {f"{_stem(path)}.*": [path] for path in paths if _suffix(path) == "scores"}
    for pattern, by_language in siblings.items():
        inputs += _inputs_of_siblings(by_language, scores.get(pattern, []), source)
    if ENGLISH in sides and not source.languages and {i.format for i in inputs} == {"text"}:
        say(
            f"warning: {' and '.join(paths)} are read as documents; "
            f"if they are line-aligned pairs, set languages to {','.join(sides)}"
        )
    return inputs


def _languages(
    named: tuple[str, ...], given: tuple[str, ...], form: Format | None
) -> tuple[str, ...]:
    """The config says which languages there are, and a name that agrees gives their order."""
    if given:
        return named if len(named) == 2 and set(named) <= set(given) else given
    # These formats name their own languages, and a WET file mixes them.
    return () if form in ("tmx", "wet") else named


def _has_tabs(path: str) -> bool:
    if pathlib.Path(path).is_fifo():  # Looking at its first lines would use them up.
        raise UserError(f"{path}: a pipe; save it to a file, or set `columns`, such as text")
    with contextlib.closing(unchecked_lines(path)) as lines:
        head = [line for line in itertools.islice(lines, 50) if line.strip()]
    return mostly_tabbed(head)


def _plain_text(path: str, codes: tuple[str, ...]) -> Input:
    if _has_tabs(path):
        raise UserError(
            f"{path}:1: has tab-separated columns; set `columns`, such as en,de for pairs, "
            "en,skip for one side, or text for whole lines"
        )
    return Input("text", (path,), codes)


def _is_table(path: str, source: Source) -> bool:
    """Whether a file like `deu.txt`, though named for one language, holds both sides."""
    return len(source.languages) == 2 and _suffix(path) == "txt" and _has_tabs(path)


def _by_order(paths: list[str], source: Source) -> bool:
    """Whether two files like `source.txt` and `target.txt` are one side each."""
    return not source.columns and not any(
        _suffix(path) in _FORMATS | _REFUSED
        or named_language(path, source.languages)[0] in source.languages
        or _has_tabs(path)
        for path in paths
    )


def _inputs_of_siblings(paths: dict[str, str], scores: list[str], source: Source) -> list[Input]:
    """Files whose names differ only in their language."""
    first = next(iter(paths.values()))
    if source.languages:
        if absent := [code for code in source.languages if code not in paths]:
            raise UserError(f"{first}: has no line-aligned {absent[0]} file beside it; add that")
        paths = {code: paths[code] for code in source.languages}
    elif len(paths) == 1:
        return [_plain_text(first, tuple(paths))]
    elif any(_suffix(path) == "txt" for path in paths.values()):
        raise UserError(
            f"{first}: these files may be pairs or documents; for pairs set languages to "
            f"{','.join(paths)}, and for documents give each language a source of its own"
        )
    return [
        Input("aligned", (*(paths[code] for code in codes), *scores), codes)
        for codes in pairings(list(paths))
    ]
