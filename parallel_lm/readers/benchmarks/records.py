"""A benchmark's file as records, each of which knows its line."""

import csv
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow

from parallel_lm import languages
from parallel_lm.errors import UserError
from parallel_lm.readers.lines import (
    damaged,
    is_text,
    mostly_tabbed,
    open_bytes,
    plain_name,
    read_lines,
)
from parallel_lm.readers.quotes import is_quoted, quotes_every_text, unquoted

MAX_CHARACTERS = 2**29
_BETWEEN_OBJECTS = re.compile(r"[\s,]*")
# A table has a header if its first full row has one of these.
_HEADINGS = {"question", "instruction", "prompt", "premise", "sentence1", "inputsentence1"}
_TEXT_HEADINGS = {"text", "sentence"}
_LANGUAGE_NAMES = {languages.name(code).lower() for code in languages.ALL}


def _key(name: str) -> str:
    """Makes `InputSentence1` and `input_sentence_1` one field, and `_id` and `id`."""
    return name.strip().lower().replace("_", "").replace(" ", "")


class Record:
    def __init__(self, place: str, fields: Any, file: str = "") -> None:
        self.place, self.file = place, file
        if not isinstance(fields, Mapping):
            raise self.error(f"{fields!r:.40} should be an object with named fields")
        self._fields = {_key(name): value for name, value in fields.items() if value is not None}

    def error(self, problem: str) -> UserError:
        return UserError(f"{self.place}: {problem}")

    def has(self, name: str) -> bool:
        return _key(name) in self._fields

    def get(self, *names: str) -> Any:
        """The first of these fields that is there."""
        for name in filter(self.has, names):
            return self._fields[_key(name)]
        found = ", ".join(self._fields)
        raise self.error(f"no {names[0]!r} among the fields ({found:.150}); add it, or check task")

    def text(self, *names: str) -> str:
        text = self.as_text(self.get(*names), names[0])
        if not text.strip():
            raise self.error(f"{names[0]!r} is empty; fill it in or remove the item")
        return text

    def sequence(self, *names: str) -> list[Any]:
        if not isinstance(value := self.get(*names), list):
            raise self.error(
                f"{names[0]!r} is {value!r:.40}; make it a list, which takes JSON or parquet"
            )
        return value

    def as_text(self, value: Any, name: str) -> str:
        if type(value) not in (str, int, float) or not is_text(str(value)):
            raise self.error(f"{name!r} holds {value!r:.40}; make it text")
        return str(value)


def read_records(path: str, columns: Sequence[str] = ()) -> Iterator[Record]:
    """`columns` names those of a table without a header; `["text"]` allows plain lines."""
    suffix = plain_name(path).rpartition(".")[2].lower()
    if suffix == "parquet":
        rows = _parquet(path)
    elif suffix in ("sgm", "xml", "html", "tmx"):
        raise UserError(f"{path}: holds markup; convert it to plain lines or JSON lines")
    elif suffix == "zip":
        raise UserError(f"{path}: an archive; name the file in it, as in {path}/NAME")
    elif list(columns) == ["text"] and suffix not in ("json", "jsonl", "ndjson", "csv", "tsv"):
        rows = _plain_lines(path)
    elif suffix in ("csv", "tsv", "txt"):
        rows = _table(path, suffix == "csv", columns)
    else:
        rows = _json(path)
    return (Record(f"{path}:{number}", fields, path) for number, fields in rows)


def _lines(path: str) -> Iterator[str]:
    size = 0
    for line in read_lines(path):
        if (size := size + len(line) + 1) > MAX_CHARACTERS:
            raise UserError(f"{path}: over {MAX_CHARACTERS:,} characters; score a part of it")
        yield line


def _plain_lines(path: str) -> Iterator[tuple[int, Any]]:
    lines = list(_lines(path))
    if mostly_tabbed(lines):
        raise UserError(f"{path}:1: has tab-separated columns; name it NAME.tsv, with a header")
    return ((number, {"text": line}) for number, line in enumerate(lines, 1))


def _parquet(path: str) -> Iterator[tuple[int, Any]]:
    from pyarrow import parquet

    with open_bytes(path) as file:
        try:
            batches = parquet.ParquetFile(file).iter_batches(4096)
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
        except (pyarrow.ArrowException, OSError) as error:
            raise damaged(path, error) from None


def _json(path: str) -> Iterator[tuple[int, Any]]:
    """JSON lines, or one array."""
    text = "\n".join(_lines(path)).rstrip()
    is_array = text.lstrip().startswith("[") and text.endswith("]")
    end, stop = (text.index("[") + 1, len(text) - 1) if is_array else (0, len(text))
    decoder, line, counted = json.JSONDecoder(strict=False), 1, 0
    while (start := _BETWEEN_OBJECTS.match(text, end).end()) < stop:  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, start), start
        try:
            fields, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path}:{line}: not valid JSON ({error}); mend this item") from None
        yield line, fields


def _table(path: str, is_csv: bool, columns: Sequence[str]) -> Iterator[tuple[int, Any]]:
    lines = list(_lines(path))
    rows = _csv_rows(path, lines, len(columns)) if is_csv else _tsv_rows(lines)
    filled = [(number, cells) for number, cells in rows if any(map(str.strip, cells))]
    if len(columns) == 1 and filled and _key("".join(filled[0][1])) in _LANGUAGE_NAMES:
        filled[0] = (filled[0][0], ["text"])
    for index, (_, cells) in enumerate(filled[:5]):
        # A lone word further down is a text.
        is_texts = len(columns) == 1 and (index == 0 or len(cells) > 1)
        if (_TEXT_HEADINGS if is_texts else _HEADINGS).intersection(map(_key, cells)):
            columns, filled = cells, filled[index + 1 :]
            break
        if sum(map(bool, cells)) > 1:  # Not a title above the header.
            break
    for number, cells in filled:
        if len(columns) != 1 and not any(cells[1:]):
            raise UserError(
                f"{path}:{number}: one cell, which is no item; remove it if it is a title, "
                f"or separate its columns with {'commas' if is_csv else 'tabs'}"
            )
        if len(cells) < len(columns) or any(cells[len(columns) :]):
            wanted = f"{len(columns)} ({', '.join(columns):.80})" if columns else "a header"
            raise UserError(f"{path}:{number}: {len(cells)} column(s), not {wanted}; mend the row")
        yield number, dict(zip(columns, cells, strict=False))


def _tsv_rows(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """One row can show a writer's quotes too: speech has no quoted label, and a spreadsheet
    quotes a text for its comma."""
    are_all_quoted = quotes_every_text([line for line in lines if line.strip()])
    for number, line in enumerate(lines, 1):
        cells = line.split("\t")
        is_row_quoted = (len(cells) > 1 or "," in line) and all(map(is_quoted, cells))
        yield number, unquoted(cells, are_all_quoted or is_row_quoted)


def _csv_rows(path: str, lines: list[str], width: int) -> Iterator[tuple[int, list[str]]]:
    def first_rows(delimiter: str) -> list[list[str]]:
        rows = csv.reader((s[:9999].replace("\r", "") for s in lines[:9]), delimiter=delimiter)
        return [cells for cells in rows if len(cells) >= (2 if width == 1 else max(width, 3))]

    delimiter = max(",;\t", key=lambda delimiter: len(first_rows(delimiter)))
    # A space after every separator is the writer's habit. After a few, it is part of the text.
    cells = [cell for row in first_rows(delimiter) for cell in row[1:]]
    is_spaced = all(cell.startswith(" ") for cell in cells if not {delimiter, '"'} & set(cell))
    ended = (f"{line}\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}:{number}: not valid CSV ({error}); mend its quotes") from None
