"""Stored text and pairs as endless series of rows, which can be read at any position."""

import bisect
import math
from typing import Literal

import numpy as np

from parallel_lm.mixtures.order import shuffled
from parallel_lm.mixtures.rows import Row, row_from_stream
from parallel_lm.tokens.store import Pairs, TokenRing
from parallel_lm.tokens.tokenizer import EOS_ID


class TextRows:
    """Running text, cut into rows with no padding. Each epoch goes on where the last one ended."""

    def __init__(self, ring: TokenRing, length: int, seed: int, source: int) -> None:
        self._ring, self._length, self._seed, self._source = ring, length, seed, source
        self.rows_per_epoch = math.ceil(ring.length / length)
        self.tokens_per_epoch = ring.length

    def __getitem__(self, position: int) -> Row:
        epoch_start = position - position % self.rows_per_epoch
        start = (epoch_start + shuffled(position, self.rows_per_epoch, self._seed)) * self._length
        return row_from_stream(self._ring.read(start - 1, start + self._length), self._source)


class PairRows:
    """Whole tagged pairs. Which side comes first is drawn anew each time a pair is shown."""

    def __init__(
        self, pairs: Pairs, pool: range, tags: tuple[int, int], length: int, seed: int, source: int
    ) -> None:
        self._pairs, self._pool, self._tags = pairs, pool, tags
        self._length, self._seed, self._source = length, seed, source
        self.rows_per_epoch = len(pool)
        self.tokens_per_epoch = sum(pairs.before(pool.stop)) - sum(pairs.before(pool.start))

    def __getitem__(self, position: int) -> Row:
        """A stored row holds all its English sides, then all its other sides, each closed by the
        end token `$`. So `a$ b$` and `A$ B$` become, for example, `<en>a<de>A$ <de>B<en>b$`."""
        sides = self._pairs.sides(self._pool[shuffled(position, len(self._pool), self._seed)])
        # With one more end token in front, there is one before each side. Its tag takes that place.
        tokens = np.concatenate([[EOS_ID], *sides], dtype=np.int32)
        (piece_starts,) = (tokens == EOS_ID).nonzero()
        pairs = len(piece_starts) // 2
        tokens[piece_starts[:-1]] = np.repeat(self._tags, pairs)
        # The pieces are now the English sides, the other sides, and the last end token.
        english, other, end = np.arange(pairs), np.arange(pairs) + pairs, 2 * pairs
        # A bit generator's raw stream, unlike its distributions, is fixed across NumPy releases.
        swap = np.random.PCG64([self._seed, position]).random_raw(pairs).astype(int) & 1
        order = np.full(1 + 3 * pairs, end)
        order[1::3], order[2::3] = english + pairs * swap, other - pairs * swap
        reordered = _joined_pieces(tokens, piece_starts, order)
        return row_from_stream(reordered, self._source, self._length)


def _joined_pieces(tokens: np.ndarray, piece_starts: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Cuts `tokens` at `piece_starts` and joins the pieces in `order`, without a Python loop."""
    old_starts, sizes = piece_starts[order], np.diff(piece_starts, append=len(tokens))[order]
    new_starts = sizes.cumsum() - sizes
    return tokens[np.arange(sizes.sum()) + (old_starts - new_starts).repeat(sizes)]


class Sides:
    """One side of the pairs in some packed rows, as running text."""

    def __init__(
        self, pairs: Pairs, side: Literal["english", "other"], rows: range, tag: int | None
    ) -> None:
        self._pairs, self._side, self._tag = pairs, side, tag
        self._edges = range(rows.start, rows.stop + 1)
        self._origin = self._offset(rows.start)
        self.length = self._offset(rows.stop) - self._origin

    def _offset(self, row: int) -> int:
        totals = self._pairs.before(row)
        return getattr(totals, self._side) + (totals.pairs if self._tag else 0)

    def read(self, start: int, stop: int) -> np.ndarray:
        ring: TokenRing = getattr(self._pairs, self._side)
        start, stop = start + self._origin, stop + self._origin
        if self._tag is None:
            return ring.read(start, stop)
        first = self._edges[bisect.bisect_right(self._edges, start, key=self._offset) - 1]
        last = self._edges[bisect.bisect_left(self._edges, stop, key=self._offset)]
        tokens = ring.read(*(getattr(self._pairs.before(row), self._side) for row in (first, last)))
        tagged = np.insert(tokens, np.flatnonzero(np.roll(tokens, 1) == EOS_ID), self._tag)
        return tagged[start - self._offset(first) :][: stop - start]
