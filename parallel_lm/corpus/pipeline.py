"""From sources to buckets of clean records, each bucket a random sample of one stream."""

import collections
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from parallel_lm.config.corpus import CorpusConfig
from parallel_lm.corpus.cleaning import HASH_BITS, RECORDS, Clean, Rules, Stream
from parallel_lm.corpus.duplicates import CLAIMS, VERDICTS, Judge
from parallel_lm.corpus.engine import CorpusJob, Engine
from parallel_lm.corpus.reading import Read
from parallel_lm.corpus.shuffle import KEY_LIMIT, Bucket, even_edges, gather
from parallel_lm.corpus.statistics import CleaningStatistics
from parallel_lm.errors import UserError
from parallel_lm.readers.inputs import file_stamp, find_inputs
from parallel_lm.readers.lines import plain_name
from parallel_lm.runtime.files import Path, fingerprint

MARGIN_THRESHOLD = 1.04
_CHUNKS_PER_SHARD = 4
_CHARACTERS_PER_CLAIM = 16


@dataclasses.dataclass(frozen=True)
class Part:
    """The records of one shard to be."""

    stream: Stream
    characters: int
    records: Bucket
    verdicts: Bucket
    without_repeats: bool

    def read(
        self, statistics: CleaningStatistics
    ) -> Iterator[tuple[str, str | None, str, str | None]]:
        """Source, English side, text and spans of what stays, in the order of the keys."""
        table, verdicts = self.records.read(RECORDS), self.verdicts.read(VERDICTS)
        keys, lost = table["key"].to_numpy(), verdicts["key"].to_numpy()
        outcomes = np.full(len(keys), "", object)
        outcomes[np.isin(keys, lost)] = "near_duplicate"
        outcomes[np.isin(keys, lost[verdicts["side_of_pair"].to_numpy()])] = "side_of_pair"
        if self.without_repeats:
            outcomes[np.diff(keys, prepend=-1) == 0] = "duplicate"
        remaining = iter(outcomes)
        for batch in table.drop_columns("key").to_batches(1024):
            for row in zip(*batch.to_pydict().values(), strict=True):
                if outcome := next(remaining):
                    statistics.add(row[0], self.stream.label, outcome, row[1], row[2])
                else:
                    yield row


def plan_reading(settings: CorpusConfig) -> tuple[list[Read], int]:
    """A job for each input, and the bytes of all their files."""
    jobs, size = [], 0
    chunk = settings.shard_characters // _CHUNKS_PER_SHARD
    for name, source in sorted(settings.sources.items()):
        needs_scores = source.min_score is not None
        for input_ in find_inputs(source):
            stamps = [file_stamp(path) for path in input_.paths]
            size += sum(stamp[0] for stamp in stamps)
            stamp, treatment = fingerprint(stamps), fingerprint(source.origin, source.min_score)
            jobs.append(
                Read(name, input_, stamp, settings.max_bad_share, chunk, treatment, needs_scores)
            )
    return jobs, size


class Pipeline:
    """`cache` keeps what each source gave. `scratch` holds what depends on all of them."""

    def __init__(
        self, settings: CorpusConfig, rules: Rules, engine: Engine, cache: Path, scratch: Path
    ) -> None:
        self.settings, self.rules, self.engine = settings, rules, engine
        self.cache, self.scratch = cache, scratch
        self.statistics = CleaningStatistics()
        self._cleaning: list[Clean] = []

    def run(self, label: str, jobs: Sequence[CorpusJob], folder: Path) -> list[dict[str, Any]]:
        """The results of jobs that each return cleaning statistics, which are added to ours."""
        results = []
        for result in self.engine.run(label, jobs, folder):
            self.statistics.merge(result.pop("account"))
            results.append(result)
        return results

    def read(self, jobs: list[Read]) -> Mapping[str, str]:
        """A digest of each source's records, and of how they are to be treated."""
        digests: dict[str, list[Any]] = {name: [] for name in self.settings.sources}
        results = self.run("Reading", jobs, self.cache / "read")
        for job, result in zip(jobs, results, strict=True):
            source, file = self.settings.sources[job.source], plain_name(job.input.paths[0])
            least = source.min_score
            if least is None and job.input.has_margin_scores:
                least = MARGIN_THRESHOLD
            for chunk in result["chunks"]:
                digests[job.source].append([chunk["digest"], source.origin, least])
                where = (chunk["path"], chunk["digest"], file, job.source)
                self._cleaning.append(Clean(*where, source.origin, least, self.rules))
        for name, chunks in digests.items():
            if not chunks:
                raise UserError(
                    f"corpus.sources.{name}: has no document and no pair with an English side; "
                    "check its files with `parallel-lm peek`"
                )
        return {name: fingerprint(chunks) for name, chunks in digests.items()}

    def clean(self) -> list[Part]:
        results = self.run("Cleaning", self._cleaning, self.cache / "clean")
        spent = {job.chunk for job in self._cleaning}
        for chunk in spent.intersection(map(str, (self.cache / "read").glob("*.parquet"))):
            Path(chunk).unlink()
        sizes: collections.Counter[int] = collections.Counter()
        for result in results:
            sizes.update(dict(result["sizes"]))
        if not sizes:
            return []
        edges, shares = [], {}
        for number, size in sorted(sizes.items()):
            buckets = math.ceil(size / self.settings.shard_characters)
            edges += even_edges(number << HASH_BITS, number + 1 << HASH_BITS, buckets)[:-1]
            shares[number] = size // buckets
        edges.append(KEY_LIMIT)
        runs = [run for result in results for run in result["records"]]
        records = gather(self.engine, runs, edges, RECORDS, self.scratch)
        verdicts = gather(self.engine, self._judge(results), edges, VERDICTS, self.scratch)
        streams, unique = self.rules.streams, "duplicate" in self.rules.filters
        return [
            Part(streams[number], shares[number], bucket, lost, unique)
            for bucket, lost in zip(records, verdicts, strict=True)
            for number in [bucket.start >> HASH_BITS]
        ]

    def _judge(self, cleaned: list[dict[str, Any]]) -> list[Any]:
        if not (count := sum(result["claim_count"] for result in cleaned)):
            return []
        buckets = math.ceil(count * _CHARACTERS_PER_CLAIM / self.settings.shard_characters)
        runs = [run for result in cleaned for run in result["claims"]]
        claims = gather(self.engine, runs, even_edges(0, KEY_LIMIT, buckets), CLAIMS, self.scratch)
        results = self.engine.run("Finding duplicates", list(map(Judge, claims)), self.scratch)
        return [run for result in results for run in result]
