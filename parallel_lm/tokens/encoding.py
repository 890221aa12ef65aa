"""From buckets of clean records to a tokenizer's sample, and to shards."""

import dataclasses
import functools
import json
import typing
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from parallel_lm.corpus.cleaning import Stream
from parallel_lm.corpus.pipeline import Part
from parallel_lm.corpus.statistics import KEPT, CleaningStatistics
from parallel_lm.languages import ENGLISH
from parallel_lm.tokens import shards
from parallel_lm.tokens.tokenizer import SentencePieceTokenizer

SAMPLE_CHARACTERS_PER_PIECE = 2000
_SAMPLE_CHARACTERS_PER_TEXT = 10_000


def balanced_sample(parts: Sequence[Part], vocab_size: int) -> Iterator[str]:
    """The same number of characters of each language, or all that it has.

    Records lie in the order of a hash with a fixed seed, so the first ones are a random sample.
    """
    # By language: each stream that holds it, with the column, and that column's characters.
    supply: dict[str, dict[tuple[Stream, int], float]] = defaultdict(lambda: defaultdict(float))
    for part in parts:
        is_pair = part.stream.kind in shards.PAIR_KINDS
        supply[part.stream.language][part.stream, 2] += part.characters / (1 + is_pair)
        if is_pair:
            supply[ENGLISH][part.stream, 1] += part.characters / 2
    quota = SAMPLE_CHARACTERS_PER_PIECE * vocab_size / len(supply)
    for columns in supply.values():
        for (stream, column), characters in columns.items():
            wanted = quota * characters / sum(columns.values())
            for row in (
                row for p in parts if p.stream == stream for row in p.read(CleaningStatistics())
            ):
                yield (text := str(row[column])[:_SAMPLE_CHARACTERS_PER_TEXT])
                if (wanted := wanted - len(text)) <= 0:
                    break


@functools.lru_cache(maxsize=1)
def _tokenizer(path: str) -> SentencePieceTokenizer:
    return SentencePieceTokenizer.load(path)


@dataclasses.dataclass(frozen=True)
class Encode:
    part: Part
    store: str
    name: str
    tokenizer: str
    """Its path, which changes when its content does."""
    row_length: int

    def run(self, stem: str) -> dict[str, Any]:
        tokenizer, statistics = _tokenizer(self.tokenizer), CleaningStatistics()
        stream, dtype = self.part.stream, shards.token_dtype(tokenizer.vocab_size)
        samples: list[Any] = []
        characters, english_characters, english_tokens = 0, 0, 0
        for source, english, text, spans in self.part.read(statistics):
            ids = np.array(tokenizer.encode(text), dtype)
            if english is None:
                samples.append(ids)
                english_tokens += _tokens_in(json.loads(spans), text, tokenizer) if spans else 0
            else:
                english_ids = np.array(tokenizer.encode(english), dtype)
                if len(english_ids) + len(ids) + shards.PAIR_OVERHEAD > self.row_length:
                    statistics.add(source, stream.label, "too_long", english, text)
                    continue
                samples.append((english_ids, ids))
                english_characters += len(english)
            characters += len(text)
            statistics.add(source, stream.label, KEPT, english or "", text)
        return {
            "shard": self._write(samples, tokenizer.vocab_size, english_tokens)
            if samples
            else None,
            "characters": characters,
            "english_characters": english_characters,
            "account": statistics.rows(),
        }

    def _write(self, samples: list[Any], vocab_size: int, english_tokens: int) -> dict[str, Any]:
        kind = typing.cast(shards.Kind, self.part.stream.kind)
        common = (self.store, self.name, kind, self.part.stream.language, samples, vocab_size)
        if kind in shards.PAIR_KINDS:
            return dataclasses.asdict(shards.write_pairs(*common, self.row_length))
        return dataclasses.asdict(shards.write_documents(*common)) | {
            "english_tokens": english_tokens
        }


def _tokens_in(spans: list[list[int]], text: str, tokenizer: SentencePieceTokenizer) -> int:
    # The space before a word is part of the word's first token.
    starts = [start - (text[start - 1 : start] == " ") for start, _ in spans]
    return sum(len(tokenizer.encode(text[a:b])) for a, (_, b) in zip(starts, spans, strict=True))
