"""Plain text, line-aligned files and tab-separated files. A quote never spans cells or lines."""

import collections
import itertools
import math
import re
from collections.abc import Iterator, Sequence

from parallel_lm.config.corpus import ROLES
from parallel_lm.errors import UserError
from parallel_lm.readers.lines import NOT_TEXT, is_text, unchecked_lines
from parallel_lm.readers.names import language_fields, language_in, pairings
from parallel_lm.readers.quotes import quotes_every_text, unquoted
from parallel_lm.readers.records import UNKNOWN, Input, Record, Skipped

_SAMPLED_ROWS = 50
_TITLE_ROWS = 5
_URL = re.compile(r"https?://\S*")
_SCORE_HEADING = re.compile(r"score|margin|similarity", re.IGNORECASE)
_TEXT_HEADING = re.compile(r"(source|target|src|tgt|trg|text|sentence|translation)([ _]?\w+)?")

Row = tuple[int, list[str]]


def read_text(input_: Input) -> Iterator[Record | Skipped]:
    codes = input_.languages or (UNKNOWN,)
    for number, line in enumerate(unchecked_lines(input_.paths[0]), 1):
        if line and not line.isspace():
            yield Record(number, codes, (line,))


def read_aligned(input_: Input) -> Iterator[Record | Skipped]:
    rows = enumerate(itertools.zip_longest(*map(unchecked_lines, input_.paths)), 1)
    for number, row in rows:
        if not any(line and not line.isspace() for line in row):
            continue
        if None in row:
            counts = [number - (line is None) for line in row]
            for _, rest in rows:
                counts = [n + (line is not None) for n, line in zip(counts, rest, strict=True)]
            sizes = " but ".join(f"{p} has {n}" for p, n in zip(input_.paths, counts, strict=True))
            raise UserError(f"unequal line counts: {sizes}; line-aligned files must match")
        yield _scored(number, input_.languages, row[:2], row[2] if row[2:] else None)


def read_table(input_: Input) -> Iterator[Record | Skipped]:
    rows = _rows(input_)
    head = list(itertools.islice(rows, _SAMPLED_ROWS))
    if not head:
        return
    if not is_text("".join(head[0][1])) and not all(is_text("".join(c)) for _, c in head[1:2]):
        raise UserError(f"{input_.paths[0]}:{head[0][0]}: {NOT_TEXT}")
    headings, columns = _layout(head, input_)
    yield from (Skipped(n, "\t".join(cells), "heading") for n, cells in head[:headings])
    places = {UNKNOWN if role == "text" else role: n for n, role in enumerate(columns)}
    codes = [code for code in places if code not in ROLES]
    records = [(pair, [places[code] for code in pair]) for pair in pairings(codes)]
    width, score_at = len(columns), places.get("score")
    for number, cells in itertools.chain(head[headings:], rows):
        if len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
            yield Skipped(number, f"{len(cells)} tab-separated columns in place of {width}")
            continue
        score = None if score_at is None else cells[score_at]
        for pair, at in records:
            yield _scored(number, pair, [cells[index] for index in at], score)


def _rows(input_: Input) -> Iterator[Row]:
    numbered = enumerate(unchecked_lines(input_.paths[0]), 1)
    lines = ((number, line) for number, line in numbered if line and not line.isspace())
    head = list(itertools.islice(lines, _SAMPLED_ROWS))
    are_all_quoted = quotes_every_text([line for _, line in head])
    for number, line in itertools.chain(head, lines):
        row = [line] if len(input_.columns) == 1 else line.split("\t")
        yield number, unquoted(row, are_all_quoted) if '"' in line else row


def _number(cell: str) -> float | None:
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _scored(
    line: int, codes: tuple[str, ...], texts: Sequence[str], written: str | None
) -> Record | Skipped:
    if written is None:
        return Record(line, codes, tuple(texts))
    if (score := _number(written)) is None:
        return Skipped(line, f"the score {written[:40]!r} is not a number")
    return Record(line, codes, tuple(texts), score)


def _layout(head: list[Row], input_: Input) -> tuple[int, Sequence[str]]:
    """How many rows are a title or a header, and what each column holds."""
    filled = [[n for n, cell in enumerate(cells) if cell.strip()] for _, cells in head]
    widths = collections.Counter(places[-1] + 1 for places in filled if places)
    width = len(input_.columns) or max(widths, key=lambda w: (w > 1, widths[w], w), default=1)
    is_full = [len(places) >= min(width, 2) for places in filled[: _TITLE_ROWS + 1]]
    titles = is_full.index(True) if any(is_full) else 0
    header = _header(head[titles][1], input_)
    headings = titles + (header is not None)
    body = [cells for _, cells in head[headings:] if len(cells) >= width]
    columns = input_.columns or header or _guessed_columns(body, width, input_)
    if not columns and width == 1:
        raise UserError(
            f"{input_.paths[0]}:{head[0][0]}: has no tab; save it as tab-separated text"
        )
    if not columns:
        raise UserError(
            f"{input_.paths[0]}:{head[titles][0]}: cannot tell what its {width} tab-separated "
            "columns hold; set `languages`, or `columns` such as skip,en,de,score"
        )
    if "text" in columns and len(input_.languages) == 1:
        columns = [input_.languages[0] if role == "text" else role for role in columns]
    return headings, columns


def _header(cells: list[str], input_: Input) -> list[str] | None:
    """The columns that a header names: none if it names no language, and None for other rows."""
    names = [cell.strip() for cell in cells]
    while names[1:] and not names[-1]:
        names.pop()
    fields = language_fields(names, input_.languages) or language_fields(names, ())
    scores = [name for name in names if _SCORE_HEADING.fullmatch(name)][:1]
    if len(fields) >= 2 and (len(names) > 2 or "en" in fields):
        roles = {name: code for code, name in fields.items()} | dict.fromkeys(scores, "score")
        return [roles.pop(name, "skip") for name in names]
    known = [
        n for n in names if _TEXT_HEADING.fullmatch(n.lower()) or language_in(n) or n in scores
    ]
    return [] if len(set(known)) >= min(2, len(names)) else None


def _guessed_columns(body: list[list[str]], width: int, input_: Input) -> list[str]:
    """Scores, addresses and credits show by their look; the other columns are the texts."""
    roles = []
    for index in range(width):
        cells = [row[index].strip() for row in body]
        most = len(cells) / 2 if width > max(1, len(input_.languages)) else math.inf
        if sum(_number(cell) is not None for cell in cells) > most:
            # A column of whole numbers counts the rows.
            roles.append("skip" if all(cell.isdigit() for cell in cells) else "score")
        elif sum(bool(_URL.fullmatch(cell)) or cell.startswith("CC-BY") for cell in cells) > most:
            roles.append("skip")
        else:
            roles.append("text")
    if roles == ["text", "skip", "text", "skip", "text"]:  # CCAligned's documents.
        roles[0] = "skip"
    codes = list(input_.languages or ["text"])
    if width == 1 and not input_.languages:  # Commas or semicolons may separate its columns.
        return []
    if roles.count("text") != len(codes) or roles.count("score") > 1:
        return []
    return [codes.pop(0) if role == "text" else role for role in roles]
