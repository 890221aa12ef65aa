"""Finds text that overlaps a scored benchmark split."""

import functools
import io
import itertools
from collections.abc import Iterable

import numpy as np
import xxhash

from parallel_lm.corpus.letters import Letters
from parallel_lm.runtime.files import Path, write_whole

WINDOW = 48
_STRIDE = 16
_BATCH = 2000


def hashes_of(texts: Iterable[str]) -> np.ndarray:
    """The sorted hashes of the whole texts and of windows along them."""
    parts, remaining = [np.zeros(0, np.uint64)], iter(texts)
    while batch := list(itertools.islice(remaining, _BATCH)):
        letters = Letters(batch)
        windows, owners = letters.windows(WINDOW)
        offsets = np.arange(len(owners)) - np.searchsorted(owners, np.arange(len(batch)))[owners]
        chosen = (offsets % _STRIDE == 0) | (offsets == letters.lengths[owners] - WINDOW)
        parts += [letters.hashes, windows[chosen]]
    return np.unique(np.concatenate(parts))


def write_index(texts: Iterable[str], folder: Path) -> str:
    """Stores the texts' hashes, under a path that names the content."""
    content = io.BytesIO()
    np.save(content, hashes_of(texts))
    path = folder / f"{xxhash.xxh3_64_hexdigest(content.getvalue())}.npy"
    write_whole(path, content.getvalue())
    return str(path)


class Index:
    def __init__(self, hashes: np.ndarray) -> None:
        self._hashes = hashes
        # A table of the hashes' first bits spares most windows the binary search.
        bits = min(28, len(hashes).bit_length() + 5)
        self._shift = np.uint64(64 - bits)
        self._seen = np.zeros(2**bits, bool)
        self._seen[hashes >> self._shift] = True

    def overlaps(self, letters: Letters) -> np.ndarray:
        found = np.zeros(len(letters.lengths), bool)
        if len(self._hashes):
            windows, owners = letters.windows(WINDOW)
            found[self._places_in(letters.hashes)] = True
            found[owners[self._places_in(windows)]] = True
        return found

    def _places_in(self, hashes: np.ndarray) -> np.ndarray:
        likely = np.flatnonzero(self._seen.take((hashes >> self._shift).view(np.int64)))
        nearest = self._hashes.take(np.searchsorted(self._hashes, hashes[likely]), mode="clip")
        return likely[nearest == hashes[likely]]


@functools.lru_cache(maxsize=1)
def load_index(path: str) -> Index:
    return Index(np.load(io.BytesIO(Path(path).read_bytes())))
