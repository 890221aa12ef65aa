"""Cuts an input into chunks of records, so that even one large file is cleaned in parallel."""

import dataclasses
import json
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import xxhash

from parallel_lm.corpus.shuffle import write_table
from parallel_lm.corpus.statistics import CleaningStatistics
from parallel_lm.errors import UserError
from parallel_lm.languages import ENGLISH
from parallel_lm.readers.formats import read_records
from parallel_lm.readers.lines import plain_name
from parallel_lm.readers.records import Input, Record, Skipped

RECORD_OVERHEAD = 32
"""What a record adds to the size of a chunk or a shard, in characters, so that tiny ones count."""

# `english` is null in a document.
_CHUNK = pa.schema(
    {
        "line": pa.int64(),
        "language": pa.string(),
        "english": pa.large_string(),
        "text": pa.large_string(),
        "score": pa.float64(),
        "spans": pa.string(),
    }
)


@dataclasses.dataclass(frozen=True)
class Read:
    source: str
    input: Input
    stamp: str
    max_bad_share: float
    chunk_characters: int
    treatment: str
    """Of the source's other settings. Chunks go once cleaned, so a change must read them anew."""
    needs_scores: bool

    def run(self, stem: str) -> dict[str, Any]:
        statistics = CleaningStatistics()
        chunks: list[dict[str, str]] = []
        rows = self._rows(read_records(self.input, self.max_bad_share), statistics)
        while chunk := _take(rows, self.chunk_characters):
            columns = list(zip(*chunk, strict=True))
            path = f"{stem}-{len(chunks):06}.parquet"
            write_table(path, pa.Table.from_arrays(columns, schema=_CHUNK))
            chunks.append({"path": path, "digest": _digest(columns)})
        return {"chunks": chunks, "account": statistics.rows()}

    def _rows(
        self, records: Iterable[Record | Skipped], statistics: CleaningStatistics
    ) -> Iterator[tuple]:
        name = plain_name(self.input.paths[0])
        for record in records:
            if isinstance(record, Skipped):
                place = f"{name}:{record.line}"
                statistics.add(self.source, "", record.outcome, record.problem, place=place)
                continue
            line, codes, texts, score, spans = record
            if self.needs_scores and score is None:
                raise UserError(
                    f"{self.input.paths[0]}:{line}: has no score, and min_score is set; "
                    "name the score in `columns`, such as en,de,score, or remove min_score"
                )
            if len(codes) == 1:
                # Spans count from the start of the text as it was written.
                text = texts[0] if spans else texts[0].strip()
                yield line, codes[0], None, text, None, json.dumps(spans) if spans else None
            elif ENGLISH in codes:
                other = codes[0] == ENGLISH
                yield (
                    line,
                    codes[other],
                    texts[not other].strip(),
                    texts[other].strip(),
                    score,
                    None,
                )
            else:
                place = f"{name}:{line}"
                statistics.add(self.source, "-".join(codes), "no_english_side", *texts, place=place)


def _take(rows: Iterator[tuple], characters: int) -> list[tuple]:
    chunk = []
    for row in rows:
        chunk.append(row)
        characters -= len(row[2] or "") + len(row[3]) + RECORD_OVERHEAD
        if characters <= 0:
            break
    return chunk


def _digest(columns: list[tuple]) -> str:
    """Of the content alone: how the file was saved, and so its line numbers, do not count."""
    digest = xxhash.xxh3_64()
    for column in columns[1:]:
        digest.update(json.dumps(column).encode())
    return digest.hexdigest()
