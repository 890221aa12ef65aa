"""Plain text: a document on each line or in each paragraph, and line-aligned files."""

import itertools
from collections.abc import Iterator

from parallel_lm.errors import UserError
from parallel_lm.readers.cells import BARS
from parallel_lm.readers.layout import Layout
from parallel_lm.readers.lines import MAX_RECORD, TOO_LONG, unchecked_lines
from parallel_lm.readers.records import UNKNOWN, Input, Record, Skipped
from parallel_lm.runtime.progress import say


def read_text(input_: Input) -> Iterator[Record | Skipped]:
    codes = input_.languages if len(input_.languages) == 1 else (UNKNOWN,)
    texts = unchecked_lines(input_.paths[0])
    if (first := next(texts, "")).count(BARS) == 1:
        say(
            f"warning: {input_.paths[0]}: is read as documents; if {BARS.strip()} separates pairs, "
            "name both languages with --langs, or the source's `languages`"
        )
    numbered = enumerate(itertools.chain([first], texts), 1)
    for is_filled, run in itertools.groupby(numbered, lambda row: bool(row[1].strip())):
        if is_filled and not input_.paragraphs:
            yield from (Record(number, codes, (line,)) for number, line in run)
        elif is_filled:
            lines, size = [], 0
            for number, line in run:
                lines.append(line)
                if (size := size + len(line)) > MAX_RECORD:
                    raise UserError(f"{input_.paths[0]}:{number}: {TOO_LONG}")
            yield Record(number + 1 - len(lines), codes, ("\n".join(lines),))


def read_aligned(input_: Input) -> Iterator[Record | Skipped]:
    """Each file has a role, as a column has. Unless `columns` gives them, they are the languages,
    and then perhaps the scores."""
    roles = input_.columns or (*input_.languages, "score")[: len(input_.paths)]
    layout = Layout(roles, input_)
    rows = enumerate(itertools.zip_longest(*map(unchecked_lines, input_.paths)), 1)
    for number, row in rows:
        if not any(line and not line.isspace() for line in row):
            continue
        if None in row:
            counts = [number - (line is None) for line in row]
            for _, rest in rows:
                counts = [n + (line is not None) for n, line in zip(counts, rest, strict=True)]
            paths = dict(reversed(list(zip(counts, input_.paths, strict=True))))
            sizes = " but ".join(f"{paths[count]} has {count}" for count in dict.fromkeys(counts))
            raise UserError(f"unequal line counts: {sizes}; line-aligned files must match")
        if number == 1 and all(line.startswith(row[0].split("\t")[0] + "\t") for line in row):
            say(
                f"warning: {input_.paths[0]}: its first line begins with the same column on every "
                "side; if that is an id, remove it with `cut -f 2-`, or it is read as text"
            )
        yield layout.record(number, row)
