"""The records of an input in any format, with a limit on how many may be unreadable."""

from collections.abc import Callable, Iterator, Sequence

import pydantic

from parallel_lm.config.corpus import CorpusConfig, Source
from parallel_lm.errors import UserError
from parallel_lm.readers import objects, tables, tfds, tmx, wet
from parallel_lm.readers.inputs import find_inputs
from parallel_lm.readers.lines import MAX_RECORD, NOT_TEXT, TOO_LONG, is_text
from parallel_lm.readers.records import Format, Input, Record, Skipped
from parallel_lm.runtime.progress import say

_READERS: dict[Format, Callable[[Input], Iterator[Record | Skipped]]] = {
    "text": tables.read_text,
    "aligned": tables.read_aligned,
    "table": tables.read_table,
    "jsonl": objects.read_jsonl,
    "parquet": objects.read_parquet,
    "tfds": tfds.read_tfds,
    "tmx": tmx.read_tmx,
    "wet": wet.read_wet,
}
_GRACE = 1000  # Bad records come in runs, so the share counts only at the end or this far above.


def read_records(input_: Input, max_bad_share: float) -> Iterator[Record | Skipped]:
    seen, bad, first = 0, 0, ""
    for record in _READERS[input_.format](input_):
        seen += 1
        path = input_.paths[0]
        if isinstance(record, Record):
            if len(text := "".join(record.texts)) > MAX_RECORD:
                raise UserError(f"{path}:{record.line}: {TOO_LONG}")
            if not is_text(text):
                path = input_.paths[input_.format == "aligned" and is_text(record.texts[0])]
                record = Skipped(record.line, NOT_TEXT)
        if isinstance(record, Skipped) and record.outcome == "unreadable":
            bad += 1
            first = first or f"{path}:{record.line}: {record.problem}"
            if bad > max_bad_share * seen + _GRACE:
                break
        yield record
    if not seen:
        say(f"warning: {input_.paths[0]} holds no record; if its download failed, repeat that")
    if bad > max_bad_share * seen:
        raise UserError(
            f"{first}; {bad:,} of {seen:,} records are unreadable, so mend the file, "
            f"or raise corpus.max_bad_share from {max_bad_share:g}"
        )


def peek(files: Sequence[str], languages: str = "", columns: str = "") -> Iterator[dict[str, str]]:
    """Records as they are read, before any filter."""
    try:
        source = Source.model_validate({"files": files, "languages": languages, "columns": columns})
    except pydantic.ValidationError as error:
        raise UserError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    for input_ in find_inputs(source):
        for record in read_records(input_, CorpusConfig().max_bad_share):
            if isinstance(record, Skipped):
                place = f"{input_.paths[0]}:{record.line}"
                say(f"{place}: skipped, {record.outcome}: {record.problem!r}")
            elif len(record.texts) == 1:
                yield {"text": record.texts[0]}
            else:
                yield dict(zip(record.languages, record.texts, strict=True))
