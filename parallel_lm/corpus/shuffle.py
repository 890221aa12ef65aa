"""A sort on disk: tables are written in the order of their `key`, and read back by ranges of it."""

import bisect
import concurrent.futures
import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from parallel_lm.corpus.engine import Engine
from parallel_lm.readers.lines import open_bytes
from parallel_lm.runtime.files import Path, is_remote, write_whole

KEY_LIMIT = 2**63
MAX_FILES_READ = 256
_READ_AT_ONCE = 16
_SMALLEST_GROUP_BYTES = 2**15


class Run(NamedTuple):
    """A file sorted by key, with its first and last key."""

    path: str
    first: int
    last: int


def write_table(path: str, table: pa.Table, groups: int = 1) -> None:
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        row_group_size=max(1, math.ceil(len(table) / groups)),
        compression="zstd",
        use_dictionary=False,
        write_statistics=["key"],
    )
    write_whole(path, sink.getvalue().to_pybytes())


def read_table(path: str) -> pa.Table:
    with open_bytes(path) as file:
        return pq.ParquetFile(file).read(use_threads=False)


def _sorted(table: pa.Table) -> pa.Table:
    return table.take(np.argsort(table["key"].to_numpy(), kind="stable"))


def write_run(path: str, table: pa.Table) -> list[Run]:
    """No run for an empty table."""
    if not len(table):
        return []
    table = _sorted(table)
    write_table(path, table, min(MAX_FILES_READ, 1 + table.nbytes // _SMALLEST_GROUP_BYTES))
    return [Run(path, table["key"][0].as_py(), table["key"][-1].as_py())]


@dataclasses.dataclass(frozen=True)
class Bucket:
    """The rows of some files whose keys lie in [start, stop)."""

    paths: tuple[str, ...]
    start: int
    stop: int

    def read(self, schema: pa.Schema) -> pa.Table:
        """On gs://, each file takes requests, so several are read side by side."""
        if self.paths and is_remote(self.paths[0]):
            with concurrent.futures.ThreadPoolExecutor(_READ_AT_ONCE) as threads:
                parts = list(threads.map(self._rows_of, self.paths))
        else:
            parts = list(map(self._rows_of, self.paths))
        return _sorted(pa.concat_tables([schema.empty_table(), *parts]))

    def _rows_of(self, path: str) -> pa.Table:
        with open_bytes(path) as file:
            run = pq.ParquetFile(file)
            metadata = map(run.metadata.row_group, range(run.num_row_groups))
            spans = [group.column(0).statistics for group in metadata]
            groups = [n for n, s in enumerate(spans) if s.min < self.stop and s.max >= self.start]
            table = run.read_row_groups(groups, use_threads=False)
        edges = [self.start - 1, self.stop - 1]
        first, last = np.searchsorted(table["key"].to_numpy(), edges, "right")
        return table.take(np.arange(first, last))


@dataclasses.dataclass(frozen=True)
class _Merge:
    bucket: Bucket
    schema: pa.Schema

    def run(self, stem: str) -> list[Run]:
        return write_run(f"{stem}.parquet", self.bucket.read(self.schema))


def even_edges(start: int, stop: int, buckets: int) -> list[int]:
    return [start + (stop - start) * index // buckets for index in range(buckets + 1)]


def gather(
    engine: Engine, runs: Sequence[Sequence], edges: Sequence[int], schema: pa.Schema, folder: Path
) -> list[Bucket]:
    """A bucket between each two edges, none of which reads more than MAX_FILES_READ files.

    If every bucket read every run, the work would grow with the square of the corpus. So runs are
    merged in passes, each of which narrows the range of keys in a file and keeps its size.
    """
    pending = [([Run(*run) for run in runs], list(edges))]
    buckets = []
    while pending:
        crowded = []
        for files, bounds in pending:
            if len(files) <= MAX_FILES_READ:
                buckets += _buckets(files, bounds)
                continue
            groups = math.ceil(len(files) / MAX_FILES_READ)
            # Strided, so that each group is a sample of the whole corpus.
            coarse = [*bounds[:-1:groups], bounds[-1]]
            merges = zip(*(_buckets(files[n::groups], coarse) for n in range(groups)), strict=True)
            crowded += [
                (parts, bounds[index * groups : (index + 1) * groups + 1])
                for index, parts in enumerate(merges)
            ]
        jobs = [_Merge(part, schema) for parts, _ in crowded for part in parts]
        merged = engine.run("Merging", jobs, folder)
        pending = [
            ([Run(*run) for _ in parts for run in next(merged)], bounds)
            for parts, bounds in crowded
        ]
    return sorted(buckets, key=lambda bucket: bucket.start)


def _buckets(runs: Sequence[Run], edges: Sequence[int]) -> list[Bucket]:
    paths: list[list[str]] = [[] for _ in edges[1:]]
    for run in runs:
        first, last = bisect.bisect_right(edges, run.first), bisect.bisect_right(edges, run.last)
        for touched in paths[max(0, first - 1) : last]:
            touched.append(run.path)
    return [Bucket(tuple(p), edges[n], edges[n + 1]) for n, p in enumerate(paths)]
