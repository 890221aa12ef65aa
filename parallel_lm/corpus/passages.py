"""Keeps together what a stream of English pairs would tear apart: the languages of one record, and
the records of one document."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import pyarrow as pa
import xxhash

from parallel_lm.corpus.shuffle import write_table
from parallel_lm.languages import ENGLISH

RECORD_OVERHEAD = 32
"""What a record adds to the size of a chunk or a shard, in characters, so that tiny ones count."""

# A column of texts follows for each of the run's languages, with null where a record lacks it.
_FIELDS = {
    "line": pa.int64(),
    "passage": pa.int64(),
    "is_document": pa.bool_(),
    "has_english_pairs": pa.bool_(),
    "score": pa.float64(),
}


def column_of(code: str) -> str:
    return f"text-{code}"


def pair_order(codes: Sequence[str]) -> list[str]:
    return sorted(codes, key=lambda code: (code != ENGLISH, code))


class Passage(NamedTuple):
    """Consecutive records of one document, or one record that is part of none."""

    texts: dict[str, list[str]]
    """By language, the text of each record. It is empty if no pair that stays has it."""
    dropped: list[tuple[int, str, str]]
    """The pairs that cleaning dropped, though their two texts stay in other pairs."""
    is_document: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        texts, dropped, is_document = json.loads(text)
        return cls(texts, list(map(tuple, dropped)), is_document)

    def dump(self) -> str:
        return json.dumps(self, ensure_ascii=False, separators=(",", ":"))

    @property
    def records(self) -> int:
        return len(next(iter(self.texts.values())))

    def pairs(self) -> Iterator[tuple[int, str, str]]:
        """The number of the record and the two languages, for each pair that stays."""
        codes, dropped = pair_order(list(self.texts)), set(self.dropped)
        for row in range(self.records):
            present = [code for code in codes if self.texts[code][row]]
            for place, first in enumerate(present, 1):
                pairs = ((row, first, second) for second in present[place:])
                yield from (pair for pair in pairs if pair not in dropped)


@dataclasses.dataclass
class PassageChunks:
    """Writes an input's records in chunks, numbered by their passage."""

    stem: str
    languages: tuple[str, ...]
    characters: int
    written: list[dict[str, str]] = dataclasses.field(default_factory=list)
    _rows: list[tuple] = dataclasses.field(default_factory=list)
    _size: int = 0
    _passage: int = 0
    _document: str = ""

    def end_passage(self) -> None:
        self._document = ""

    def add(
        self,
        line: int,
        texts: Mapping[str, str],
        score: float | None,
        document: str,
        has_english_pairs: bool,
    ) -> None:
        if not document or document != self._document:
            self._passage += 1
            if self._size >= self.characters:
                self.flush()
        elif self._size >= 2 * self.characters:  # Only a document longer than a chunk is cut.
            self.flush()
        self._document = document
        fields = (line, self._passage, bool(document), has_english_pairs, score)
        self._rows.append((*fields, *map(texts.get, self.languages)))
        self._size += sum(map(len, texts.values())) + RECORD_OVERHEAD

    def flush(self) -> None:
        if self._rows:
            columns = list(zip(*self._rows, strict=True))
            texts = dict.fromkeys(map(column_of, self.languages), pa.large_string())
            path = f"{self.stem}-passages-{len(self.written):06}.parquet"
            write_table(path, pa.Table.from_arrays(columns, schema=pa.schema(_FIELDS | texts)))
            self.written.append({"name": path.rpartition("/")[2], "digest": chunk_digest(columns)})
        self._rows, self._size = [], 0


def chunk_digest(columns: list[tuple]) -> str:
    """Hashes the content alone: how the file was saved, and so its line numbers, do not count."""
    digest = xxhash.xxh3_64()
    for column in columns[1:]:
        digest.update(json.dumps(column).encode())
    return digest.hexdigest()
