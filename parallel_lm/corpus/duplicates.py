"""Near duplicates across all shards.

Each record makes claims on hashes: of its letters, and for a long document of its MinHash bands.
Of the records that claim a hash, one keeps it and the others are dropped. A pair's claim on each
of its sides beats a document's and costs no other pair anything.
"""

import dataclasses

import numpy as np
import pyarrow as pa

from parallel_lm.corpus.letters import Letters, mixed
from parallel_lm.corpus.shuffle import Bucket, Run, write_run

CLAIMS = pa.schema({"key": pa.int64(), "record": pa.int64()})
VERDICTS = pa.schema({"key": pa.int64(), "side_of_pair": pa.bool_()})

_SIDE_OF_PAIR = -1
_BANDS, _ROWS = 8, 8
_MINHASH_FROM_LETTERS = 200
_EMPTY = np.iinfo(np.uint64).max


def claims(
    keys: np.ndarray, kept: np.ndarray, text: Letters, english: Letters | None, salt: int
) -> pa.Table:
    """The claims of the `kept` documents, or pairs. Only claims with the same salt compete."""
    if english is None:
        bands, owners = _bands(text)
        hashes = [text.hashes[kept], bands[kept[owners]]]
        records = [keys[kept], keys[owners[kept[owners]]]]
    else:
        hashes = [
            (mixed(english.hashes) + text.hashes)[kept],
            english.hashes[kept],
            text.hashes[kept],
        ]
        records = [keys[kept], np.full(2 * kept.sum(), _SIDE_OF_PAIR)]
    return _table(hashes, records, salt)


def passage_claims(keys: np.ndarray, wholes: Letters, sides: Letters | None) -> pa.Table:
    """The claims of passages, given all the text of each, and the single texts of all."""
    hashes, records = [mixed(wholes.hashes)], [keys]
    if sides:
        hashes.append(sides.hashes)
        records.append(np.full(len(sides.hashes), _SIDE_OF_PAIR))
    return _table(hashes, records, salt=0)


def _table(hashes: list[np.ndarray], records: list[np.ndarray], salt: int) -> pa.Table:
    claimed = (mixed(np.concatenate(hashes) + np.uint64(salt)) >> np.uint64(1)).view(np.int64)
    return pa.table([claimed, np.concatenate(records)], CLAIMS)


def distinct(table: pa.Table) -> pa.Table:
    """Drops repeated rows, so that a text that is everywhere does not crowd one bucket."""
    keys, records = table["key"].to_numpy(), table["record"].to_numpy()
    order = np.lexsort([records, keys])
    is_new = (np.diff(keys[order], prepend=-1) != 0) | (np.diff(records[order], prepend=-2) != 0)
    return table.take(order[is_new])


def _bands(letters: Letters) -> tuple[np.ndarray, np.ndarray]:
    """One-permutation MinHash: a shingle's hash picks one bin, and each bin keeps its least."""
    is_long = letters.lengths >= _MINHASH_FROM_LETTERS
    shingles, owners = letters.shingles
    shingles, owners = shingles[is_long[owners]], owners[is_long[owners]]
    least = np.full((is_long.sum(), _BANDS, _ROWS), _EMPTY)
    bins = (shingles % np.uint64(_BANDS * _ROWS)).view(np.int64)
    np.minimum.at(
        least.reshape(-1), (np.cumsum(is_long) - 1)[owners] * _BANDS * _ROWS + bins, shingles
    )
    documents, bands = np.nonzero((least != _EMPTY).sum(axis=2) > _ROWS // 2)
    return mixed(least[documents, bands]).sum(axis=1), np.flatnonzero(is_long)[documents]


@dataclasses.dataclass(frozen=True)
class Judge:
    claims: Bucket

    def run(self, stem: str) -> list[Run]:
        table = distinct(self.claims.read(CLAIMS))
        keys, records = table["key"].to_numpy(), table["record"].to_numpy()
        winners = records[np.searchsorted(keys, keys)]
        lost = records != winners
        verdicts = pa.table([records[lost], winners[lost] == _SIDE_OF_PAIR], VERDICTS)
        return write_run(f"{stem}.parquet", verdicts)
