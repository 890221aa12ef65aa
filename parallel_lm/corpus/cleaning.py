"""Labels and filters one chunk of records, and gives each that stays its place in the corpus."""

import collections
import dataclasses
import itertools
import typing
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from parallel_lm.corpus import duplicates
from parallel_lm.corpus.filters import FILTERS, FOR_PAIRS, Batch
from parallel_lm.corpus.identify import identifier
from parallel_lm.corpus.letters import Texts
from parallel_lm.corpus.meaning import Encoder
from parallel_lm.corpus.meaning_scores import kept_similarities
from parallel_lm.corpus.overlap import load_index
from parallel_lm.corpus.passages import RECORD_OVERHEAD, Passage
from parallel_lm.corpus.ratios import UsualRatio
from parallel_lm.corpus.shuffle import Run, read_table, write_run
from parallel_lm.corpus.statistics import MENDED, UNJUDGED, CleaningStatistics
from parallel_lm.errors import UserError
from parallel_lm.languages import ENGLISH
from parallel_lm.readers.markup import MAY_HAVE_MARKUP, without_markup
from parallel_lm.readers.records import UNKNOWN
from parallel_lm.runtime.files import derive_seed

RECORDS = pa.schema(
    {
        "key": pa.int64(),
        "source": pa.string(),
        "english": pa.large_string(),
        "text": pa.large_string(),
        "spans": pa.string(),
    }
)
KINDS = ("text", "pairs", "translated", "code_switched", "synthetic")
HASH_BITS = 51
"""A record's key is its stream's number, then this many bits of a hash."""
_BATCH_CHARACTERS = 2**18  # Small enough for the processor's cache.


class Stream(typing.NamedTuple):
    language: str
    kind: str

    @property
    def label(self) -> str:
        return f"en-{self.language}" if self.kind in ("pairs", "synthetic") else self.language

    def tally(
        self, statistics: CleaningStatistics, outcome: str, source: str, english: str, text: str
    ) -> None:
        """Counts one row of `RECORDS`. A passage counts once for each of its pairs."""
        if self.kind != "records":
            statistics.add(source, self.label, outcome, english, text)
            return
        passage = Passage.parse(text)
        for row, first, second in passage.pairs():
            sides = passage.texts[first][row], passage.texts[second][row]
            statistics.add(source, f"{first}-{second}", outcome, *sides)


# In these two streams, a row's `text` is a `Passage`.
PASSAGES = Stream("all", "records")
BESIDE_ENGLISH_PAIRS = Stream("others", "records")
"""The other languages of records whose English pairs are in streams of their own."""


@dataclasses.dataclass(frozen=True)
class Rules:
    languages: tuple[str, ...]
    filters: tuple[str, ...]
    benchmark_index: str
    encoder: Encoder | None = None
    scores_folder: str = ""
    """Where the encoder's scores are kept."""

    def __repr__(self) -> str:
        """Cached results are named by this, so it leaves out the store's place."""
        index, encoder = self.benchmark_index.rpartition("/")[2], self.encoder or ""
        return f"Rules{self.languages, self.filters, index}{encoder}"

    @property
    def streams(self) -> list[Stream]:
        single = [Stream(code, kind) for code in (ENGLISH, *self.languages) for kind in KINDS]
        return [*single, PASSAGES, BESIDE_ENGLISH_PAIRS]


@dataclasses.dataclass(frozen=True)
class Clean:
    folder: str = dataclasses.field(repr=False)
    chunk: str
    digest: str
    file: str
    source: str
    origin: str
    min_score: float | None
    rules: Rules
    usual_ratios: tuple[tuple[str, UsualRatio], ...]

    def run(self, stem: str) -> dict[str, Any]:
        statistics, sizes = CleaningStatistics(), collections.Counter[int]()
        records, claims = [RECORDS.empty_table()], [duplicates.CLAIMS.empty_table()]
        streams = self.rules.streams
        for stream, table in self._batches(read_table(f"{self.folder}/{self.chunk}")):
            if "code" in self.rules.filters and stream.kind == "pairs":
                table = self._mended(table, stream, statistics)
            names = ["english", "text"] if table["english"][0].is_valid else ["text"]
            sides = [Texts(table[name].to_pylist()) for name in names]
            kept = np.ones(len(table), bool)
            for outcome, mask in self._verdicts(stream, sides, table, kept):
                for row in np.flatnonzero(mask & kept).tolist():
                    texts, place = (side.texts[row] for side in sides), table["line"][row]
                    statistics.add(
                        self.source, stream.label, outcome, *texts, place=f"{self.file}:{place}"
                    )
                kept &= ~mask
            if not kept.any():
                continue
            if sides[1:]:
                self._count_unjudged((ENGLISH, stream.language), stream.label, kept, statistics)
            number = streams.index(stream)
            keys = self._hashes(sides, len(records)) | number << HASH_BITS
            sizes[number] += int(sum(side.lengths[kept].sum() for side in sides))
            sizes[number] += int(kept.sum()) * RECORD_OVERHEAD
            columns = [keys, pa.repeat(self.source, len(keys)), *table.select(RECORDS.names[2:])]
            records.append(pa.table(columns, RECORDS).filter(kept))
            if "duplicate" in self.rules.filters:
                english = sides[0].letters if sides[1:] else None
                salt = 0 if self.origin == "real" else derive_seed(stream)
                claims.append(duplicates.claims(keys, kept, sides[-1].letters, english, salt))
        return self._result(stem, records, claims, sizes, statistics)

    def _result(
        self,
        stem: str,
        records: list[pa.Table],
        claims: list[pa.Table],
        sizes: collections.Counter[int],
        statistics: CleaningStatistics,
    ) -> dict[str, Any]:
        claimed = duplicates.distinct(pa.concat_tables(claims))
        table = self._without_repeats(pa.concat_tables(records), statistics)
        return {
            "records": _by_name(write_run(f"{stem}.records.parquet", table)),
            "claims": _by_name(write_run(f"{stem}.claims.parquet", claimed)),
            "claim_count": len(claimed),
            "sizes": list(sizes.items()),
            "account": statistics.rows(),
        }

    def _batches(self, table: pa.Table) -> Iterator[tuple[Stream, pa.Table]]:
        codes = np.array(table["language"].to_pylist(), object)
        if (unknown := codes == UNKNOWN).any():
            texts = table["text"].filter(unknown).to_pylist()
            codes[unknown] = identifier().label(texts, self.rules.languages)
        is_pair = table["english"].is_valid().to_numpy()
        for code, paired in itertools.product(sorted(set(codes)), (False, True)):
            if len(part := table.filter((codes == code) & (is_pair == paired))):
                stream = Stream(code, self._kind(paired))
                rows = max(1, len(part) * _BATCH_CHARACTERS // part["text"].nbytes)
                yield from ((stream, part.slice(n, rows)) for n in range(0, len(part), rows))

    def _mended(self, table: pa.Table, stream: Stream, statistics: CleaningStatistics) -> pa.Table:
        """The pairs without HTML tags and entities."""
        names = ("english", "text")
        suspects = (pc.match_substring_regex(table[name], MAY_HAVE_MARKUP) for name in names)
        if not len(rows := np.flatnonzero(pc.or_(*suspects).to_numpy())):
            return table
        columns = table.to_pydict()
        for row in rows.tolist():
            written = [columns[name][row] for name in names]
            if (plain := list(map(without_markup, written))) != written:
                place = f"{self.file}:{columns['line'][row]}"
                statistics.add(self.source, stream.label, MENDED, *written, place=place)
                columns["english"][row], columns["text"][row] = plain
        return pa.table(columns, table.schema)

    def _kind(self, is_pair: bool) -> str:
        if self.origin == "real":
            return "pairs" if is_pair else "text"
        if is_pair != (self.origin == "synthetic"):
            found = "pairs" if is_pair else "documents"
            raise UserError(
                f"{self.file}: holds {found}; `origin: {self.origin}` does not fit that"
            )
        return self.origin

    def _verdicts(
        self, stream: Stream, sides: list[Texts], table: pa.Table, kept: np.ndarray
    ) -> Iterator[tuple[str, np.ndarray]]:
        """What each filter drops, in order. The caller updates `kept` in between."""
        yield "empty", np.any([side.lengths == 0 for side in sides], axis=0)
        yield "other_language", np.full(len(table), stream not in self.rules.streams)
        ratio = dict(self.usual_ratios).get(stream.language, UsualRatio())
        batch = Batch(sides, stream.language, kept, self.origin == "code_switched", ratio)
        for name in self.rules.filters:
            if not kept.any():
                return
            if name == "score" and self.min_score is not None:
                yield name, table["score"].to_numpy() < self.min_score
            elif name == "benchmark":
                index = load_index(self.rules.benchmark_index)
                yield name, np.any([index.overlaps(side.letters) for side in sides], axis=0)
            elif (
                name == "meaning"
                and sides[1:]
                and self._has_meaning_check(ENGLISH, stream.language)
            ):
                yield name, self._other_meaning(sides, kept)
            elif name == "language" and table["language"].unique().to_pylist() == [UNKNOWN]:
                continue  # The identifier has just chosen this language.
            elif name in FILTERS and (sides[1:] or name not in FOR_PAIRS):
                yield name, FILTERS[name](batch)

    def _has_meaning_check(self, *languages: str) -> bool:
        encoder = self.rules.encoder
        return bool(encoder and all(map(encoder.knows, languages)))

    def _count_unjudged(
        self, languages: Sequence[str], label: str, kept: np.ndarray, statistics: CleaningStatistics
    ) -> None:
        if self.rules.encoder and not self._has_meaning_check(*languages):
            for _ in range(kept.sum()):
                statistics.add(self.source, label, UNJUDGED)

    def _other_meaning(self, sides: Sequence[Texts], kept: np.ndarray) -> np.ndarray:
        encoder, found = self.rules.encoder, np.zeros(len(kept), bool)
        assert encoder
        pairs = list(itertools.compress(zip(sides[0].texts, sides[1].texts, strict=True), kept))
        scores = kept_similarities(encoder, self.rules.scores_folder, self.digest, pairs)
        found[kept] = scores < encoder.min_similarity
        return found

    def _hashes(self, sides: list[Texts], batch_number: int) -> np.ndarray:
        """Equal texts meet under one key if they are to be removed, and scatter if they stay."""
        texts = map("\0".join, zip(*(side.texts for side in sides), strict=True))
        first = derive_seed(self.source, self.digest, batch_number) >> 1
        seeds = itertools.repeat(0) if "duplicate" in self.rules.filters else itertools.count(first)
        hashes = map(xxhash.xxh3_64_intdigest, map(str.encode, texts), seeds)
        return (np.fromiter(hashes, np.uint64) >> np.uint64(64 - HASH_BITS)).view(np.int64)

    def _without_repeats(self, table: pa.Table, statistics: CleaningStatistics) -> pa.Table:
        """Repeats within the chunk go at once, so that none crowds a bucket."""
        if "duplicate" not in self.rules.filters:
            return table
        keys, streams = table["key"].to_numpy(), self.rules.streams
        is_first = np.zeros(len(keys), bool)
        is_first[np.unique(keys, return_index=True)[1]] = True
        for row in table.filter(~is_first).to_pylist():
            stream = streams[row["key"] >> HASH_BITS]
            stream.tally(statistics, "duplicate", self.source, row["english"], row["text"])
        return table.filter(is_first)


def _by_name(runs: list[Run]) -> list[Run]:
    """Drops the folder from each path, so that the store can be moved."""
    return [run._replace(path=run.path.rpartition("/")[2]) for run in runs]
