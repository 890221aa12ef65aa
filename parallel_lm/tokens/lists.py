"""Many tokenized texts or pairs in memory, held as a few arrays."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from parallel_lm.tokens.tokenizer import Tokenizer

Ids = Sequence[int] | np.ndarray

PAIR_OVERHEAD = 3
"""The tokens that a pair takes in a row besides its texts: two tags and the end token."""
NO_DOCUMENT = -1


class Coding(NamedTuple):
    """How a tokenizer's ids are stored."""

    dtype: str
    eos_id: int

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> Self:
        return cls("<u2" if tokenizer.vocab_size <= 2**16 else "<u4", tokenizer.eos_id)


def gathered(tokens: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Joins the slices of `tokens` that have these starts and sizes, without a Python loop."""
    new_starts = sizes.cumsum() - sizes
    return tokens[np.arange(sizes.sum()) + (starts - new_starts).repeat(sizes)]


@dataclasses.dataclass(frozen=True)
class TextList:
    tokens: np.ndarray
    """The texts end to end, each closed by the end token."""
    lengths: np.ndarray
    """Of each text, without its end token."""

    @classmethod
    def of(cls, texts: Iterable[Ids], coding: Coding) -> Self:
        end = np.array([coding.eos_id], coding.dtype)
        parts = [part for ids in texts for part in (np.asarray(ids, coding.dtype), end)]
        return cls(np.concatenate([end[:0], *parts]), np.array([len(p) for p in parts[::2]], int))

    @classmethod
    def split(cls, tokens: np.ndarray, eos_id: int) -> Self:
        return cls(tokens, np.diff(np.flatnonzero(tokens == eos_id), prepend=-1) - 1)

    @classmethod
    def joined(cls, lists: Sequence[Self]) -> Self:
        tokens, lengths = zip(*((one.tokens, one.lengths) for one in lists), strict=True)
        return cls(np.concatenate(tokens), np.concatenate(lengths))

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def offsets(self) -> np.ndarray:
        """Where each text starts, and then the total."""
        return np.concatenate([[0], np.cumsum(self.lengths + 1)])

    def take(self, chosen: np.ndarray) -> Self:
        """Selects lists by their indices, or by a mask."""
        lengths = self.lengths[chosen]
        return type(self)(gathered(self.tokens, self.offsets[:-1][chosen], lengths + 1), lengths)

    def arrays(self) -> list[np.ndarray]:
        """Each text, without its end token."""
        edges = itertools.pairwise(self.offsets.tolist())
        return [self.tokens[start : stop - 1] for start, stop in edges]


@dataclasses.dataclass(frozen=True)
class PairList:
    """Pairs of two languages. English, if it is one of them, is `first`."""

    first: TextList
    second: TextList
    lines: np.ndarray
    """Two pairs follow each other in a document exactly if their lines differ by one. So leaving
    a pair out ends a passage. A pair that is part of no document has `NO_DOCUMENT`."""

    @classmethod
    def of(cls, pairs: Sequence[tuple[Ids, Ids]], coding: Coding) -> Self:
        first, second = (TextList.of((pair[n] for pair in pairs), coding) for n in (0, 1))
        return cls(first, second, np.full(len(pairs), NO_DOCUMENT))

    @classmethod
    def joined(cls, lists: Sequence[Self]) -> Self:
        shifts = itertools.accumulate((one.lines.max(initial=0) + 2 for one in lists), initial=0)
        lines = [
            np.where(one.lines == NO_DOCUMENT, NO_DOCUMENT, one.lines + shift)
            for one, shift in zip(lists, shifts, strict=False)
        ]
        first, second = zip(*((one.first, one.second) for one in lists), strict=True)
        return cls(TextList.joined(first), TextList.joined(second), np.concatenate(lines))

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def lengths(self) -> np.ndarray:
        """What each pair takes of a row when it is shown with tags."""
        return self.first.lengths + self.second.lengths + PAIR_OVERHEAD

    @property
    def passage_starts(self) -> np.ndarray:
        """The pairs that do not follow the one before them in a document."""
        before = np.concatenate([[NO_DOCUMENT], self.lines[:-1]])[: len(self)]
        return np.flatnonzero((before == NO_DOCUMENT) | (self.lines != before + 1))

    def take(self, chosen: np.ndarray) -> Self:
        return type(self)(self.first.take(chosen), self.second.take(chosen), self.lines[chosen])
