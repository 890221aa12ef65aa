"""Keeps the meaning filter's scores, so that another threshold embeds nothing again."""

import contextlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import xxhash

from parallel_lm.corpus.meaning import Encoder
from parallel_lm.corpus.shuffle import read_table, write_table
from parallel_lm.runtime.faults import as_transient
from parallel_lm.runtime.files import Path, is_remote
from parallel_lm.runtime.lock import holding

_SCORES = pa.schema({"key": pa.uint64(), "similarity": pa.float64()})


def kept_similarities(
    encoder: Encoder, folder: str, chunk: str, pairs: Sequence[tuple[str, str]]
) -> np.ndarray:
    """Scores some pairs of a chunk, and adds to the chunk's file those that it did not hold.

    A score is found by a hash of its pair, so it serves whichever other filters have run.
    """
    file = Path(folder) / encoder.fingerprint / f"{chunk}.parquet"
    keys = [xxhash.xxh3_64_intdigest("\0".join(pair).encode()) for pair in pairs]
    # Arms may be prepared side by side. In a bucket a lock costs seconds, and a race only work.
    with contextlib.nullcontext() if is_remote(file) else holding(file.with_suffix(".lock")):
        known = _read(file)
        if new := {key: pair for key, pair in zip(keys, pairs, strict=True) if key not in known}:
            scores = encoder.similarities(*zip(*new.values(), strict=True))
            known.update(zip(new, scores.tolist(), strict=True))
            write_table(str(file), pa.table([list(known), list(known.values())], _SCORES))
    return np.array([known[key] for key in keys])


def _read(file: Path) -> dict[int, float]:
    """A damaged file counts as empty, since its scores can be computed again."""
    try:
        if file.exists():
            return dict(zip(*read_table(str(file)).to_pydict().values(), strict=True))
    except (pa.ArrowException, OSError) as error:
        if as_transient(error):
            raise
    return {}
