"""The cells of tab-separated and comma-separated files."""

import collections
import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from parallel_lm.errors import UserError
from parallel_lm.readers.lines import MAX_RECORD

SAMPLED_ROWS = 50
BARS = " ||| "
"""Takes the place of a tab in the input of word aligners, such as fast_align."""
_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')
_QUOTED_NAME = re.compile(r'"[\w-]+"', re.ASCII)
_NO_TEXT = re.compile(r"[-+.,\deE]*|NA")  # R and pandas leave numbers bare.
_FEWEST_QUOTED_ROWS = 4
_SEPARATORS = "\t;|,"  # Rarest in text first, which settles a tie.

Cells = tuple[int, list[str]]
"""A row's line number and cells."""


def tsv_cells(lines: Iterable[str], whole_lines: bool, unquote_rows: bool) -> Iterator[Cells]:
    """A quote is text, and never spans cells or lines. A cell is unquoted only in the forms that a
    spreadsheet or a CSV library writes: it has doubled quotes inside, or every text is quoted.

    `unquote_rows` also takes a row whose every cell is quoted for such a form. That suits
    benchmarks, whose rows have labels, but not pairs, where both sides may be direct speech.
    """
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    head = list(itertools.islice(filled, SAMPLED_ROWS))
    are_all_quoted = _quotes_every_text([line for _, line in head])
    has_bars = 2 * sum(BARS in line and "\t" not in line for _, line in head) > len(head)
    for number, line in itertools.chain(head, filled):
        cells = [line] if whole_lines else line.split(BARS if has_bars else "\t")
        if '"' in line:
            is_row = unquote_rows and (len(cells) > 1 or "," in line)
            cells = _unquoted(cells, are_all_quoted or (is_row and all(map(_is_quoted, cells))))
        yield number, cells


def _is_quoted(cell: str) -> bool:
    return bool(_QUOTED.fullmatch(cell))


def _quotes_every_text(lines: Sequence[str]) -> bool:
    """The first line may be a bare header. A few quoted lines may be direct speech, unless the
    first has a quoted name such as `"en"`."""
    cells = (cell for line in lines[1:] for cell in line.split("\t"))
    texts = (cell for cell in cells if not _NO_TEXT.fullmatch(cell))
    has_name = any(map(_QUOTED_NAME.fullmatch, "".join(lines[:1]).split("\t")))
    is_enough = has_name or len(lines) >= _FEWEST_QUOTED_ROWS
    return is_enough and _is_quoted(next(texts, "")) and all(map(_is_quoted, texts))


def _unquoted(cells: list[str], are_all_quoted: bool) -> list[str]:
    return [
        cell[1:-1].replace('""', '"')
        if (are_all_quoted or '""' in cell[1:-1]) and _is_quoted(cell)
        else cell
        for cell in cells
    ]


def csv_cells(lines: Iterator[str], path: str) -> Iterator[Cells]:
    """The separator is the one that cuts the most of the first rows into equally many cells."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    head = list(itertools.islice(lines, SAMPLED_ROWS))
    if head and re.fullmatch(r"sep=.", head[0]):  # A line for Excel alone.
        head[0] = ""
    sample = [line[:9999].replace("\r", "") + "\n" for line in head if line.strip()]
    rows = {s: list(csv.reader(sample, delimiter=s, skipinitialspace=True)) for s in _SEPARATORS}

    def evenly_cut(separator: str) -> int:
        widths = collections.Counter(len(row) for row in rows[separator] if len(row) > 1)
        most = max(widths.values(), default=0)
        return most if 2 * most >= len(rows[separator]) else 0

    separator = max(_SEPARATORS, key=evenly_cut)
    separator = separator if evenly_cut(separator) else ","
    # A space after every separator is the writer's habit. After a few, it is part of the text.
    later = [cell for row in csv.reader(sample, delimiter=separator) for cell in row[1:]]
    is_spaced = all(c.startswith(" ") for c in later if c and not {separator, '"'} & set(c))
    ended = (f"{line}\n" for line in itertools.chain(head, lines))
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=is_spaced, strict=True)
    number = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}:{number}: not valid CSV ({error}); mend its quotes") from None
