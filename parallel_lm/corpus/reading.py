"""Cuts an input into chunks of records, so that even one large file is cleaned in parallel."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from parallel_lm.corpus.passages import RECORD_OVERHEAD, PassageChunks, chunk_digest
from parallel_lm.corpus.ratios import LengthRatios
from parallel_lm.corpus.shuffle import write_table
from parallel_lm.corpus.statistics import CleaningStatistics
from parallel_lm.errors import UserError
from parallel_lm.languages import ENGLISH, base, major_variant
from parallel_lm.readers.formats import read_records
from parallel_lm.readers.lines import plain_name
from parallel_lm.readers.records import Input, Record, Skipped, english_pairs
from parallel_lm.readers.variants import Selection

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
    fix = (
        "list the variants that you want in the config's `languages`, as in {}; for English, or "
        "a language's usual variant such as de-DE, name it in the source's `languages` instead"
    )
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
    is_real: bool
    """If not, its pairs must have an English side, and they belong to no document."""
    languages: tuple[str, ...] = ()
    """The run's, besides English."""

    def run(self, stem: str) -> dict[str, Any]:
        """Chunks are named without their folder, so that the store can be moved."""
        statistics, ratios = CleaningStatistics(), LengthRatios()
        selection, kinds = run_selection(self.languages), set[tuple[str, ...]]()
        chunks: list[dict[str, str]] = []
        records = read_records(self.input, self.max_bad_share)
        passages = PassageChunks(stem, selection.wanted, self.chunk_characters)
        rows = self._rows(records, selection, kinds, passages, statistics)
        while chunk := _take(rows, self.chunk_characters):
            columns = list(zip(*chunk, strict=True))
            path = f"{stem}-{len(chunks):06}.parquet"
            write_table(path, pa.Table.from_arrays(columns, schema=_CHUNK))
            chunks.append({"name": path.rpartition("/")[2], "digest": chunk_digest(columns)})
            ratios.add(columns[1], columns[2], columns[3], self.languages)
        passages.flush()
        return {
            "chunks": chunks,
            "passages": passages.written,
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
        passages: PassageChunks,
        statistics: CleaningStatistics,
    ) -> Iterator[tuple]:
        """Yields the documents and the English pairs. What those cannot hold goes to `passages`."""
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
                passages.end_passage()
                continue
            line, written, texts, score, spans, document = record
            if self.needs_scores and score is None:
                raise UserError(
                    f"{path}:{line}: has no score, and min_score is set; "
                    "name the score in `columns`, such as en,de,score, or remove min_score"
                )
            codes, pairs = labelled(written)
            has_english_pairs = ENGLISH in codes and not (document and self.is_real)
            wanted = self.languages if has_english_pairs else selection.wanted
            own = {c: text.strip() for c, text in zip(codes, texts, strict=True) if c in wanted}
            if is_passage := len(own) > 1 and self.is_real:
                passages.add(line, own, score, document, has_english_pairs)
            else:
                passages.end_passage()
            if len(codes) == 1:
                # Spans count from the start of the text as it was written.
                text = texts[0] if spans else texts[0].strip()
                yield line, codes[0], None, text, None, json.dumps(spans) if spans else None
            elif has_english_pairs:
                for first, second in pairs:
                    english, other = (first, second) if codes[first] == ENGLISH else (second, first)
                    sides = texts[english].strip(), texts[other].strip()
                    yield line, codes[other], *sides, score, None
            elif not is_passage:
                place = f"{plain_name(path)}:{line}"
                outcome = "other_language" if self.is_real else "no_english_side"
                statistics.add(self.source, "-".join(codes), outcome, *texts, place=place)


def _take(rows: Iterator[tuple], characters: int) -> list[tuple]:
    chunk = []
    for row in rows:
        chunk.append(row)
        characters -= len(row[2] or "") + len(row[3]) + RECORD_OVERHEAD
        if characters <= 0:
            break
    return chunk
