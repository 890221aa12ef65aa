"""Opens a token store. Nothing here takes time or memory in proportion to its samples."""

import bisect
import collections
import dataclasses
import itertools
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from parallel_lm.errors import UserError
from parallel_lm.runtime.files import Path, PathLike, fingerprint, read_versioned, write_versioned
from parallel_lm.tokens.arrays import FlatArray
from parallel_lm.tokens.shards import INDEX_DTYPE, PAIR_KINDS, Shard, token_dtype
from parallel_lm.tokens.tokenizer import EOS_ID, TOKENIZER_FILE, SentencePieceTokenizer

MANIFEST_FILE = "manifest.json"
_FORMAT, _VERSION = "token store", 1

Located = tuple[str, Shard]


def write_manifest(
    folder: PathLike, tokenizer: SentencePieceTokenizer, row_length: int, shards: Iterable[Shard]
) -> None:
    """Finishes a store whose shards and tokenizer are in `folder`."""
    content = {
        "tokenizer": tokenizer.fingerprint,
        "row_length": row_length,
        "shards": [dataclasses.asdict(shard) for shard in sorted(shards, key=lambda s: s.name)],
    }
    write_versioned(Path(folder) / MANIFEST_FILE, _FORMAT, _VERSION, content)


def _starts(sizes: Iterable[int]) -> list[int]:
    return list(itertools.accumulate(sizes, initial=0))


def _locate(starts: list[int], position: int) -> tuple[int, int]:
    shard = bisect.bisect_right(starts, position) - 1
    return shard, position - starts[shard]


class Tokens(Protocol):
    length: int

    def read(self, start: int, stop: int) -> np.ndarray: ...


class TokenRing:
    """Samples end to end, each closed by the end token. Positions past the end wrap around."""

    def __init__(self, arrays: Sequence[Tokens]) -> None:
        self._arrays = arrays
        self.starts = _starts(array.length for array in arrays)
        self.length = self.starts[-1]

    def read(self, start: int, stop: int) -> np.ndarray:
        parts = []
        while start < stop:
            shard, offset = _locate(self.starts, start % self.length)
            array = self._arrays[shard]
            parts.append(array.read(offset, min(array.length, offset + stop - start)))
            start += len(parts[-1])
        return np.concatenate(parts, dtype=np.int32)


def split_samples(tokens: np.ndarray) -> list[np.ndarray]:
    """Whole samples without their end tokens."""
    ends = np.flatnonzero(tokens == EOS_ID).tolist()
    return [tokens[start + 1 : end] for start, end in itertools.pairwise([-1, *ends])]


class Documents:
    def __init__(self, shards: Sequence[Located], dtype: str) -> None:
        self.ring = TokenRing([FlatArray(f"{at}.tokens", dtype, s.tokens) for at, s in shards])
        self._offsets = [FlatArray(f"{at}.offsets", INDEX_DTYPE, s.samples + 1) for at, s in shards]
        self._starts = _starts(shard.samples for _, shard in shards)
        self.samples, self.tokens = self._starts[-1], self.ring.length
        self.english_tokens = sum(shard.english_tokens for _, shard in shards)

    def document(self, index: int) -> np.ndarray:
        shard, offset = _locate(self._starts, index)
        start, stop = self._offsets[shard].read(offset, offset + 2) + self.ring.starts[shard]
        return self.ring.read(int(start), int(stop))[:-1]


class Totals(NamedTuple):
    pairs: int
    english: int
    other: int


class Pairs:
    """Pairs in packed rows, in random order. Row numbers past the end wrap around."""

    def __init__(self, shards: Sequence[Located], dtype: str) -> None:
        self.english = TokenRing(
            [FlatArray(f"{at}.english", dtype, s.english_tokens) for at, s in shards]
        )
        self.other = TokenRing([FlatArray(f"{at}.tokens", dtype, s.tokens) for at, s in shards])
        self._index = [FlatArray(f"{at}.rows", INDEX_DTYPE, 3 * (s.rows + 1)) for at, s in shards]
        self._row_starts = _starts(shard.rows for _, shard in shards)
        self._pair_starts = _starts(shard.samples for _, shard in shards)
        self.rows, self.samples = self._row_starts[-1], self._pair_starts[-1]
        # As `standard` presents them: two tags and one end token, not two end tokens.
        self.tokens = self.english.length + self.other.length + self.samples

    def before(self, row: int) -> Totals:
        """The pairs, and each side's tokens, in all rows before this one."""
        laps, row = divmod(row, self.rows)
        shard, offset = _locate(self._row_starts, row)
        pairs, english, other = self._index[shard].read(3 * offset, 3 * offset + 3).tolist()
        return Totals(
            laps * self.samples + self._pair_starts[shard] + pairs,
            laps * self.english.length + self.english.starts[shard] + english,
            laps * self.other.length + self.other.starts[shard] + other,
        )

    def sides(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """One packed row's English sides and other sides, each closed by the end token."""
        start, stop = self.before(row), self.before(row + 1)
        english = self.english.read(start.english, stop.english)
        return english, self.other.read(start.other, stop.other)

    def row(self, row: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """The (English, other) pairs of one packed row."""
        return list(zip(*map(split_samples, self.sides(row)), strict=True))


class Store:
    """One or more folders from `prepare` that share a tokenizer, read as one corpus."""

    def __init__(self, *folders: PathLike) -> None:
        self.folders = [os.fspath(folder) for folder in folders]
        manifests = [read_versioned(Path(f) / MANIFEST_FILE, _FORMAT, _VERSION) for f in folders]
        self.tokenizer = SentencePieceTokenizer.load(Path(folders[0]) / TOKENIZER_FILE)
        self.row_length: int = manifests[0]["row_length"]
        self.fingerprint = fingerprint(manifests)
        streams: dict[tuple[str, str], list[Located]] = collections.defaultdict(list)
        for folder, manifest in zip(self.folders, manifests, strict=True):
            made_for = (manifest["tokenizer"], manifest["row_length"])
            if made_for != (self.tokenizer.fingerprint, self.row_length):
                raise UserError(
                    f"{folder}: made with another tokenizer or context than {self.folders[0]}; "
                    "prepare it again with corpus.tokenizer.path set"
                )
            for shard in (Shard(**fields) for fields in manifest["shards"]):
                streams[shard.kind, shard.language].append((f"{folder}/{shard.name}", shard))
        dtype = token_dtype(self.tokenizer.vocab_size)
        self._documents = {
            k: Documents(v, dtype) for k, v in streams.items() if k[0] not in PAIR_KINDS
        }
        self._pairs = {k: Pairs(v, dtype) for k, v in streams.items() if k[0] in PAIR_KINDS}

    def tokens(self, kind: str, language: str) -> int:
        stream = self._documents.get((kind, language)) or self._pairs.get((kind, language))
        return stream.tokens if stream else 0

    def documents(self, language: str, kind: str = "text") -> Documents:
        self.require(kind, language)
        return self._documents[kind, language]

    def pairs(self, language: str, kind: str = "pairs") -> Pairs:
        self.require(kind, language)
        return self._pairs[kind, language]

    def require(self, kind: str, language: str) -> None:
        if not self.tokens(kind, language):
            codes = f"en,{language}" if kind in PAIR_KINDS else language
            origin = "" if kind in ("text", "pairs") else f", origin: {kind}"
            raise UserError(
                f"{self.folders[0]}: the corpus has no {kind!r} for {language}; add a source with "
                f"`languages: {codes}{origin}`, or change the config's languages or shares"
            )
