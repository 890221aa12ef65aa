"""From buckets of clean records to a tokenizer's sample, and to shards."""

import dataclasses
import functools
import json
import typing
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from parallel_lm.corpus.cleaning import PASSAGES, Stream
from parallel_lm.corpus.passages import Passage
from parallel_lm.corpus.pipeline import Part
from parallel_lm.corpus.statistics import KEPT, CleaningStatistics
from parallel_lm.languages import ENGLISH
from parallel_lm.tokens import shards
from parallel_lm.tokens.lists import NO_DOCUMENT, PAIR_OVERHEAD, Coding, PairList, TextList
from parallel_lm.tokens.tokenizer import Tokenizer, load_tokenizer

SAMPLE_CHARACTERS_PER_PIECE = 2000
_SAMPLE_CHARACTERS_PER_TEXT = 10_000


def balanced_sample(parts: Sequence[Part], vocab_size: int) -> Iterator[str]:
    """The same number of characters of each language, or all that it has.

    Records lie in the order of a hash with a fixed seed, so the first ones are a random sample.
    """
    # By language: each stream that holds it, with the column, and that column's characters.
    supply: dict[str, dict[tuple[Stream, int], float]] = defaultdict(lambda: defaultdict(float))
    for part in parts:
        for code, count in part.languages:
            supply[code][part.stream, 2] += count
        if part.stream.kind != "records":
            is_pair = part.stream.kind in shards.PAIR_KINDS
            supply[part.stream.language][part.stream, 2] += part.characters / (1 + is_pair)
            if is_pair:
                supply[ENGLISH][part.stream, 1] += part.characters / 2
    quota = SAMPLE_CHARACTERS_PER_PIECE * vocab_size / len(supply)
    for code, columns in supply.items():
        for (stream, column), characters in columns.items():
            wanted = quota * characters / sum(columns.values())
            own = (part.read(CleaningStatistics()) for part in parts if part.stream == stream)
            texts: Iterator[str] = (str(row[column]) for rows in own for row in rows)
            if stream == PASSAGES:
                passages = map(Passage.parse, texts)
                texts = (text for one in passages for text in one.texts.get(code, ()) if text)
            for text in texts:
                yield (text := text[:_SAMPLE_CHARACTERS_PER_TEXT])
                if (wanted := wanted - len(text)) <= 0:
                    break


class Costs:
    def __init__(self) -> None:
        self.totals: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, language: str, ids: np.ndarray, text: str) -> None:
        totals = self.totals[language]
        totals["tokens"] += len(ids)
        totals["characters"] += len(text)


_tokenizer = functools.lru_cache(maxsize=1)(load_tokenizer)


@dataclasses.dataclass(frozen=True)
class Encode:
    """Tokenizes one part into one shard, or its passages into one for each source. Its result has
    the `shards` that it wrote, and the `costs` of each language: its tokens and characters."""

    part: Part
    store: str
    name: str
    tokenizer: str
    """Its path, which changes when its content does."""
    row_length: int

    def run(self, stem: str) -> dict[str, Any]:
        tokenizer, statistics, costs = _tokenizer(self.tokenizer), CleaningStatistics(), Costs()
        write = shards.ShardWriter(self.store, self.name, Coding.of(tokenizer))
        by_kind = {"records": self._passages} | dict.fromkeys(shards.PAIR_KINDS, self._pairs)
        encode = by_kind.get(self.part.stream.kind, self._documents)
        written = [dataclasses.asdict(shard) for shard in encode(write, statistics, costs)]
        return {"shards": written, "costs": costs.totals, "account": statistics.rows()}

    def _documents(
        self, write: shards.ShardWriter, statistics: CleaningStatistics, costs: Costs
    ) -> Iterator[shards.Shard]:
        tokenizer, stream = _tokenizer(self.tokenizer), self.part.stream
        documents, sources, english_tokens = [], [], 0
        for source, _, text, spans in self.part.read(statistics):
            documents.append(np.array(tokenizer.encode(text), write.coding.dtype))
            sources.append(source)
            english_tokens += _tokens_in(json.loads(spans), text, tokenizer) if spans else 0
            costs.add(stream.language, documents[-1], text)
            statistics.add(source, stream.label, KEPT, text)
        if documents:
            kind, texts = (
                typing.cast(shards.Kind, stream.kind),
                TextList.of(documents, write.coding),
            )
            shard = write.documents(kind, stream.language, texts, shards.Labels.of(sources))
            yield dataclasses.replace(shard, english_tokens=english_tokens)

    def _pairs(
        self, write: shards.ShardWriter, statistics: CleaningStatistics, costs: Costs
    ) -> Iterator[shards.Shard]:
        """A pair that is too long for this context is counted as such, but stays in the shard."""
        tokenizer, stream = _tokenizer(self.tokenizer), self.part.stream
        pairs, sources = [], []
        for source, english, text, _ in self.part.read(statistics):
            texts = english or "", text
            first, second = (np.array(tokenizer.encode(t), write.coding.dtype) for t in texts)
            pairs.append((first, second))
            sources.append(source)
            fits = len(first) + len(second) + PAIR_OVERHEAD <= self.row_length
            statistics.add(source, stream.label, KEPT if fits else "too_long", *texts)
            if fits:
                costs.add(ENGLISH, first, texts[0])
                costs.add(stream.language, second, text)
        if pairs:
            kind, listed = typing.cast(shards.Kind, stream.kind), PairList.of(pairs, write.coding)
            labels = shards.Labels.of(sources)
            yield write.pairs(kind, stream.language, listed, self.row_length, labels)

    def _passages(
        self, write: shards.ShardWriter, statistics: CleaningStatistics, costs: Costs
    ) -> Iterator[shards.Shard]:
        by_source = defaultdict(list)
        for source, _, text, _ in self.part.read(statistics):
            by_source[source].append(Passage.parse(text))
        # The texts beside English pairs have been counted with those.
        costs = costs if self.part.stream == PASSAGES else Costs()
        for number, (source, passages) in enumerate(sorted(by_source.items())):
            own = dataclasses.replace(write, name=f"{write.name}-{number}")
            yield self._records(own, source, passages, statistics, costs)

    def _records(
        self,
        write: shards.ShardWriter,
        source: str,
        passages: list[Passage],
        statistics: CleaningStatistics,
        costs: Costs,
    ) -> shards.Shard:
        tokenizer = _tokenizer(self.tokenizer)
        codes = sorted({code for passage in passages for code in passage.texts})
        columns: dict[str, list[np.ndarray]] = {code: [] for code in codes}
        lines: list[int] = []
        dropped: list[tuple[int, ...]] = []
        for number, passage in enumerate(passages):
            start = len(lines)
            for code, column in columns.items():
                for text in passage.texts.get(code) or [""] * passage.records:
                    column.append(np.array(tokenizer.encode(text), write.coding.dtype))
                    if text:
                        costs.add(code, column[-1], text)
            for row, first, second in passage.pairs():
                size = len(columns[first][start + row]) + len(columns[second][start + row])
                outcome = KEPT if size + PAIR_OVERHEAD <= self.row_length else "too_long"
                texts = passage.texts[first][row], passage.texts[second][row]
                statistics.add(source, f"{first}-{second}", outcome, *texts)
            for row, first, second in passage.dropped:
                dropped.append((start + row, *sorted(map(codes.index, (first, second)))))
            # Adding the passage's number leaves a gap between it and the one before.
            own = range(start + number, start + number + passage.records)
            lines += own if passage.is_document else [NO_DOCUMENT]
        lists = {code: TextList.of(column, write.coding) for code, column in columns.items()}
        return write.records(source, lists, np.array(lines), np.array(dropped, int))


def _tokens_in(spans: list[list[int]], text: str, tokenizer: Tokenizer) -> int:
    # The space before a word is part of the word's first token.
    starts = [start - (text[start - 1 : start] == " ") for start, _ in spans]
    return sum(len(tokenizer.encode(text[a:b])) for a, (_, b) in zip(starts, spans, strict=True))
