"""Quotes in tab-separated files. They are text, except in two forms that only a spreadsheet or a
CSV library writes: a quoted cell with doubled quotes inside, and a file whose every text is quoted.
"""

import re
from collections.abc import Sequence

_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')
_NO_TEXT = re.compile(r"[-+.,\deE]*|NA")  # R and pandas leave numbers bare.
_FEWEST_QUOTED_ROWS = 4


def is_quoted(cell: str) -> bool:
    return bool(_QUOTED.fullmatch(cell))


def quotes_every_text(lines: Sequence[str]) -> bool:
    """The first line may be a bare header."""
    cells = (cell for line in lines[1:] for cell in line.split("\t"))
    texts = (cell for cell in cells if not _NO_TEXT.fullmatch(cell))
    has_one = len(lines) >= _FEWEST_QUOTED_ROWS and is_quoted(next(texts, ""))
    return has_one and all(map(is_quoted, texts))


def unquoted(cells: list[str], are_all_quoted: bool) -> list[str]:
    return [
        cell[1:-1].replace('""', '"')
        if (are_all_quoted or '""' in cell[1:-1]) and is_quoted(cell)
        else cell
        for cell in cells
    ]
