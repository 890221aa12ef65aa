"""Cuts an input into chunks of records, so that even one large file is cleaned in parallel."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import xxhash

from parallel_lm.corpus.ratios import LengthRatios
from parallel_lm.corpus.shuffle import write_table
from parallel_lm.corpus.statistics import CleaningStatistics
from parallel_lm.errors import UserError
from parallel_lm.languages import ENGLISH, base, major_variant
from parallel_lm.readers.formats import read_records
from parallel_lm.readers.lines import plain_name
from parallel_lm.readers.records import Input, Record, Skipped, english_pairs
from parallel_lm.readers.variants import Selection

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


def run_selection(languages: Sequence[str]) -> Selection:
    """Gives records the codes of a run's languages."""
    fix = "list the variants that you want in the config's `languages`, as in {}"
    return Selection((ENGLISH, *languages), fix)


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
    languages: tuple[str, ...] = ()
    """The run's, besides English."""

    def run(self, stem: str) -> dict[str, Any]:
        """Chunks are named without their folder, so that the store can be moved."""
        statistics, ratios = CleaningStatistics(), LengthRatios()
        selection, kinds = run_selection(self.languages), set[tuple[str, ...]]()
        chunks: list[dict[str, str]] = []
        records = read_records(self.input, self.max_bad_share)
        rows = self._rows(records, selection, kinds, statistics)
        while chunk := _take(rows, self.chunk_characters):
            columns = list(zip(*chunk, strict=True))
            path = f"{stem}-{len(chunks):06}.parquet"
            write_table(path, pa.Table.from_arrays(columns, schema=_CHUNK))
            chunks.append({"name": path.rpartition("/")[2], "digest": _digest(columns)})
            ratios.add(columns[1], columns[2], columns[3], self.languages)
        return {
            "chunks": chunks,
            "account": statistics.rows(),
            "ratios": ratios.rows(),
            "languages": sorted(kinds),
            "variants": selection.taken,
        }

    def _rows(
        self,
        records: Iterable[Record | Skipped],
        selection: Selection,
        kinds: set[tuple[str, ...]],
        statistics: CleaningStatistics,
    ) -> Iterator[tuple]:
        path = self.input.paths[0]

        @functools.cache
        def labelled(codes: tuple[str, ...]) -> tuple[tuple[str, ...], list[tuple[int, ...]]]:
            kinds.add(codes)
            chosen = selection.labels(codes, path)
            # A variant that was not chosen must not pass for the one that was.
            others = (
                c if base(c) in map(base, selection.wanted) else major_variant(c) for c in codes
            )
            labels = tuple(map(chosen.get, codes, others))
            return labels, english_pairs(labels)

        for record in records:
            if isinstance(record, Skipped):
                place = f"{plain_name(path)}:{record.line}"
                statistics.add(self.source, "", record.outcome, record.problem, place=place)
                continue
            line, written, texts, score, spans = record
            if self.needs_scores and score is None:
                raise UserError(
                    f"{path}:{line}: has no score, and min_score is set; "
                    "name the score in `columns`, such as en,de,score, or remove min_score"
                )
            codes, pairs = labelled(written)
            if len(codes) == 1:
                # Spans count from the start of the text as it was written.
                text = texts[0] if spans else texts[0].strip()
                yield line, codes[0], None, text, None, json.dumps(spans) if spans else None
            elif ENGLISH in codes:
                for first, second in pairs:
                    english, other = (first, second) if codes[first] == ENGLISH else (second, first)
                    sides = texts[english].strip(), texts[other].strip()
                    yield line, codes[other], *sides, score, None
            else:
                place = f"{plain_name(path)}:{line}"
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
