"""Packs sequences into rows as trees, so that a beginning that they share is computed once.

A row lists its trees depth first. Token j is then an ancestor of token i, and visible to it,
exactly when j <= i < ends[j].
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np


class Continuation(NamedTuple):
    tokens: tuple[int, ...]
    scored: int
    """How many tokens at the end count. At least one token comes before them."""


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    differences = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


class Row:
    def __init__(self, length: int) -> None:
        self.length = length
        self.slots: dict[Continuation, list[int]] = {}
        """Where each continuation's log-probabilities are among the row's targets."""
        self._nodes = np.zeros((3, length), np.int32)  # Tokens, depths and ends.
        self._nodes[2] = np.arange(1, length + 1)  # Padding sees only itself.
        self._used = 0
        self._targets: dict[tuple[int, int], int] = {}  # (node, next token): slot
        self._last: tuple[int, ...] = ()
        self._path: list[int] = []

    def add(self, continuation: Continuation) -> bool:
        """Adds the continuation, or returns False if it does not fit."""
        inputs, scored = continuation.tokens[:-1], continuation.scored
        shared = common_length(inputs, self._last)
        start, end = self._used, self._used + len(inputs) - shared
        path = [*self._path[:shared], *range(start, end)]
        targets = list(zip(path[-scored:], continuation.tokens[-scored:], strict=True))
        new_targets = sum(target not in self._targets for target in targets)
        if max(end, len(self._targets) + new_targets) > self.length:
            return False
        self._nodes[:2, start:end] = inputs[shared:], range(shared, len(inputs))
        self._nodes[2, path] = end
        self._used, self._last, self._path = end, inputs, path
        self.slots[continuation] = [
            self._targets.setdefault(t, len(self._targets)) for t in targets
        ]
        return True

    def arrays(self) -> np.ndarray:
        """Tokens, depths, ends; then for each target, the node that predicts it and its token."""
        targets = np.zeros((self.length, 2), np.int32)
        targets[: len(self._targets)] = np.reshape(list(self._targets), (-1, 2))
        return np.concatenate([self._nodes, targets.T])


def pack(continuations: Iterable[Continuation], length: int) -> Iterator[Row]:
    """Packs the continuations into rows. None of them may have more than `length` + 1 tokens."""
    row = Row(length)
    for continuation in sorted(continuations):
        if not row.add(continuation):
            yield row
            row = Row(length)
            row.add(continuation)
    yield row
