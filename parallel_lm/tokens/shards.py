"""Writes the shards of a token store; docs/formats.md describes their files."""

import dataclasses
import hashlib
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from parallel_lm.runtime.files import Path, PathLike, write_whole
from parallel_lm.tokens.packing import pack
from parallel_lm.tokens.tokenizer import EOS_ID

Kind = Literal["text", "translated", "code_switched", "pairs", "synthetic"]
PAIR_KINDS = ("pairs", "synthetic")
PAIR_OVERHEAD = 3  # Two tags and the end token.
INDEX_DTYPE = "<i8"

Ids = Sequence[int] | np.ndarray


@dataclasses.dataclass(frozen=True)
class Shard:
    name: str
    """Path of its files inside the store, without their suffixes."""
    kind: Kind
    language: str
    samples: int
    tokens: int
    """Of the documents, or of the pairs' non-English sides, with an end token for each."""
    digest: str
    english_tokens: int = 0
    """Of the pairs' English sides, or of the English inside code-switched documents."""
    rows: int = 0


def token_dtype(vocab_size: int) -> str:
    return "<u2" if vocab_size <= 2**16 else "<u4"


def write_documents(
    store: PathLike, name: str, kind: Kind, language: str, documents: Sequence[Ids], vocab_size: int
) -> Shard:
    tokens = _joined(documents, vocab_size)
    offsets = np.cumsum([0, *(len(document) + 1 for document in documents)]).astype(INDEX_DTYPE)
    digest = _write(store, name, tokens=tokens, offsets=offsets)
    return Shard(name, kind, language, len(documents), len(tokens), digest)


def write_pairs(
    store: PathLike,
    name: str,
    kind: Kind,
    language: str,
    pairs: Sequence[tuple[Ids, Ids]],
    vocab_size: int,
    row_length: int,
) -> Shard:
    """Stores (English, other) pairs in the order of their packed rows. Each must fit a row."""
    sides = np.array([(len(english), len(other)) for english, other in pairs]).reshape(-1, 2)
    lengths = sides.sum(axis=1) + PAIR_OVERHEAD
    if lengths.max() > row_length:
        raise ValueError(f"a pair of {lengths.max()} tokens does not fit a row of {row_length}")
    rows = pack(lengths, row_length, seed=0)
    order = np.concatenate(rows)
    english = _joined((pairs[index][0] for index in order), vocab_size)
    other = _joined((pairs[index][1] for index in order), vocab_size)
    totals = np.cumsum(np.column_stack([np.ones(len(order), int), sides[order] + 1]), axis=0)
    row_ends = np.cumsum([len(row) for row in rows]) - 1
    index = np.vstack([[0, 0, 0], totals[row_ends]]).astype(INDEX_DTYPE)
    digest = _write(store, name, english=english, tokens=other, rows=index)
    return Shard(name, kind, language, len(pairs), len(other), digest, len(english), len(rows))


def _joined(samples: Iterable[Ids], vocab_size: int) -> np.ndarray:
    dtype = token_dtype(vocab_size)
    end = np.array([EOS_ID], dtype)
    return np.concatenate([part for ids in samples for part in (np.asarray(ids, dtype), end)])


def _write(store: PathLike, name: str, **arrays: np.ndarray) -> str:
    digest = hashlib.blake2b(digest_size=8)
    for suffix, array in arrays.items():
        data = array.tobytes()
        digest.update(data)
        write_whole(Path(store) / f"{name}.{suffix}", data)
    return digest.hexdigest()
