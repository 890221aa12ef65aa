"""Flat little-endian arrays, read in slices: memory-mapped, or by range from gs://."""

import functools

import fsspec
import numpy as np

from parallel_lm.errors import UserError
from parallel_lm.runtime.files import is_remote

_REMOTE_BLOCK_BYTES = 2**16


class FlatArray:
    def __init__(self, path: str, dtype: str, length: int) -> None:
        self.path, self.dtype, self.length = path, np.dtype(dtype), length

    def read(self, start: int, stop: int) -> np.ndarray:
        size = self.dtype.itemsize
        if not is_remote(self.path):
            return _mapped(self)[start:stop]
        if start >= stop:
            return np.empty(0, self.dtype)
        first, last = start * size // _REMOTE_BLOCK_BYTES, (stop * size - 1) // _REMOTE_BLOCK_BYTES
        data = b"".join(_remote_block(self, block) for block in range(first, last + 1))
        return np.frombuffer(data, self.dtype, stop - start, start * size % _REMOTE_BLOCK_BYTES)


# Bounded, because each map holds a file descriptor.
@functools.lru_cache(maxsize=128)
def _mapped(array: FlatArray) -> np.ndarray:
    try:
        mapped = np.memmap(array.path, array.dtype, "r", shape=(array.length,))
    except (FileNotFoundError, ValueError):
        raise _damaged(array) from None
    return mapped.view(np.ndarray)


@functools.lru_cache(maxsize=1024)
def _remote_block(array: FlatArray, block: int) -> bytes:
    filesystem, path = fsspec.url_to_fs(array.path)
    start = block * _REMOTE_BLOCK_BYTES
    stop = min(start + _REMOTE_BLOCK_BYTES, array.length * array.dtype.itemsize)
    try:
        data = filesystem.cat_file(path, start=start, end=stop)
    except FileNotFoundError:
        data = b""
    if len(data) != stop - start:
        raise _damaged(array)
    return data


def _damaged(array: FlatArray) -> UserError:
    return UserError(f"{array.path}: missing or cut short; prepare into a new folder")
