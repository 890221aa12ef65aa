"""Filters one chunk of passages. Any two texts of a record are judged as a pair."""

import collections
import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from parallel_lm.corpus import duplicates
from parallel_lm.corpus.cleaning import (
    BESIDE_ENGLISH_PAIRS,
    HASH_BITS,
    PASSAGES,
    RECORDS,
    Clean,
)
from parallel_lm.corpus.filters import FILTERS, FOR_PAIRS, Batch
from parallel_lm.corpus.letters import Letters, Texts
from parallel_lm.corpus.overlap import load_index
from parallel_lm.corpus.passages import RECORD_OVERHEAD, Passage, column_of, pair_order
from parallel_lm.corpus.ratios import LengthRatios, UsualRatio
from parallel_lm.corpus.shuffle import read_table
from parallel_lm.corpus.statistics import MENDED, CleaningStatistics
from parallel_lm.languages import ENGLISH
from parallel_lm.readers.markup import MAY_HAVE_MARKUP, without_markup

_BATCH_CHARACTERS = 2**20
_MAY_HAVE_MARKUP = re.compile(MAY_HAVE_MARKUP)

Codes = tuple[str, str]
Kept = dict[Codes, np.ndarray]
"""For each two languages, the records in which their pair stays."""


class Column:
    """One language's texts in some records."""

    def __init__(self, written: list[str | None], mends: bool) -> None:
        self.is_present = np.array([text is not None for text in written])
        plain = [
            without_markup(text) if mends and text and _MAY_HAVE_MARKUP.search(text) else text
            for text in written
        ]
        self.is_mended = np.array([a != b for a, b in zip(written, plain, strict=True)])
        self.written, self.side = written, Texts([text or "" for text in plain])


@dataclasses.dataclass(frozen=True)
class CleanPassages(Clean):
    def run(self, stem: str) -> dict[str, Any]:
        table, statistics = read_table(f"{self.folder}/{self.chunk}"), CleaningStatistics()
        codes = pair_order([ENGLISH, *self.rules.languages])
        codes = [code for code in codes if table[column_of(code)].null_count < len(table)]
        usual = _usual_ratios(table, codes)
        sizes, characters = collections.Counter[int](), collections.Counter[str]()
        records, claims = [RECORDS.empty_table()], [duplicates.CLAIMS.empty_table()]
        for batch in _batches(table):
            mends = "code" in self.rules.filters
            columns = {code: Column(batch[column_of(code)].to_pylist(), mends) for code in codes}
            found = list(_passages(batch, columns, self._kept(batch, columns, usual, statistics)))
            for stream in (PASSAGES, BESIDE_ENGLISH_PAIRS):
                is_own, number = stream == PASSAGES, self.rules.streams.index(stream)
                if not (passages := [one for one, has_pairs in found if has_pairs != is_own]):
                    continue
                dumps = Texts([passage.dump() for passage in passages])
                keys = self._hashes([dumps], len(records)) | number << HASH_BITS
                sizes[number] += int(dumps.lengths.sum()) + len(keys) * RECORD_OVERHEAD
                nothing, source = pa.nulls(len(keys)), pa.repeat(self.source, len(keys))
                records.append(pa.table([keys, source, nothing, dumps.texts, nothing], RECORDS))
                for passage in passages * is_own:
                    characters.update({c: sum(map(len, t)) for c, t in passage.texts.items()})
                if "duplicate" in self.rules.filters:
                    claims.append(_claims(keys, passages, is_own))
        return self._result(stem, records, claims, sizes, statistics) | {"characters": characters}

    def _kept(
        self,
        table: pa.Table,
        columns: dict[str, Column],
        usual: dict[str, UsualRatio],
        statistics: CleaningStatistics,
    ) -> Kept:
        @functools.cache  # A text is judged once, however many pairs it is in.
        def on_one_side(name: str, code: str) -> np.ndarray:
            side = columns[code].side
            if name == "benchmark":
                return load_index(self.rules.benchmark_index).overlaps(side.letters)
            return FILTERS[name](Batch([side], code, side.lengths > 0))

        lines, found = table["line"].to_pylist(), {}
        for pair in itertools.combinations(columns, 2):
            first, second, label = columns[pair[0]], columns[pair[1]], "-".join(pair)
            if not (kept := first.is_present & second.is_present).any():
                continue
            ratio = usual.get(label, UsualRatio())
            batch = Batch([first.side, second.side], pair[1], kept, usual_ratio=ratio)
            mended = [(MENDED, first.is_mended | second.is_mended)]
            for outcome, mask in itertools.chain(
                mended, self._pair_verdicts(pair, batch, table, on_one_side)
            ):
                for row in np.flatnonzero(mask & kept).tolist():
                    texts = (column.written[row] or "" for column in (first, second))
                    place = f"{self.file}:{lines[row]}"
                    statistics.add(self.source, label, outcome, *texts, place=place)
                if outcome != MENDED:
                    kept &= ~mask
            self._count_unjudged(pair, label, kept, statistics)
            found[pair] = kept
        return found

    def _pair_verdicts(
        self,
        pair: Codes,
        batch: Batch,
        table: pa.Table,
        on_one_side: Callable[[str, str], np.ndarray],
    ) -> Iterator[tuple[str, np.ndarray]]:
        yield "empty", np.any([side.lengths == 0 for side in batch.sides], axis=0)
        for name in self.rules.filters:
            if not batch.kept.any():
                return
            if name == "score" and self.min_score is not None:
                yield name, table["score"].to_numpy() < self.min_score
            elif name == "meaning" and self._has_meaning_check(*pair):
                yield name, self._other_meaning(batch.sides, batch.kept)
            elif name in ("length", *FOR_PAIRS):
                yield name, FILTERS[name](batch)
            elif name in ("benchmark", *FILTERS):
                yield name, on_one_side(name, pair[0]) | on_one_side(name, pair[1])


def _usual_ratios(table: pa.Table, codes: list[str]) -> dict[str, UsualRatio]:
    ratios, texts = LengthRatios(), {code: table[column_of(code)].to_pylist() for code in codes}
    for first, second in itertools.combinations(codes, 2):
        label = f"{first}-{second}"
        ratios.add([label] * len(table), texts[first], texts[second], [label])
    return dict(ratios.learnt())


def _batches(table: pa.Table) -> Iterator[pa.Table]:
    """Each holds whole passages."""
    numbers, start = table["passage"].to_numpy(), 0
    rows = max(1, len(table) * _BATCH_CHARACTERS // table.nbytes)
    while start < len(table):
        last = numbers[min(start + rows, len(table)) - 1]
        stop = int(np.searchsorted(numbers, last, "right"))
        yield table.slice(start, stop - start)
        start = stop


def _passages(
    table: pa.Table, columns: dict[str, Column], kept: Kept
) -> Iterator[tuple[Passage, bool]]:
    """Each passage that has a pair left, and whether its English pairs are stored apart."""
    is_used = {code: np.zeros(len(table), bool) for code in columns}
    for pair, mask in kept.items():
        for code in pair:
            is_used[code] |= mask
    dropped = collections.defaultdict(list)
    for (first, second), mask in kept.items():
        for row in np.flatnonzero(is_used[first] & is_used[second] & ~mask).tolist():
            dropped[row].append((first, second))
    texts = {
        code: [text * used for text, used in zip(c.side.texts, is_used[code].tolist(), strict=True)]
        for code, c in columns.items()
    }
    is_document, has_pairs = (table[n].to_pylist() for n in ("is_document", "has_english_pairs"))
    starts = np.flatnonzero(np.diff(table["passage"].to_numpy(), prepend=-1)).tolist()
    for start, stop in itertools.pairwise([*starts, len(table)]):
        if own := {code: part for code, t in texts.items() if any(part := t[start:stop])}:
            lost = [(n - start, *pair) for n in range(start, stop) for pair in dropped.get(n, ())]
            yield Passage(own, lost, is_document[start]), has_pairs[start]


def _claims(keys: np.ndarray, passages: list[Passage], claims_sides: bool) -> pa.Table:
    """A passage repeats another only as a whole, so a greeting stays in every conversation."""
    texts = [[text for side in one.texts.values() for text in side if text] for one in passages]
    wholes = Letters([" ".join(own) for own in texts])
    sides = Letters(list(itertools.chain(*texts))) if claims_sides else None
    return duplicates.passage_claims(keys, wholes, sides)
