"""Grain turns a schedule into batches. Batch n depends on the corpus, the config and n alone."""

from collections.abc import Iterator, Mapping, Sequence

import grain

from parallel_lm.config.components import DataConfig
from parallel_lm.mixtures.rows import Row
from parallel_lm.mixtures.schedule import Schedule
from parallel_lm.mixtures.series import Series
from parallel_lm.mixtures.task_rows import all_rows
from parallel_lm.mixtures.tasks import MixtureTask
from parallel_lm.runtime.files import is_remote
from parallel_lm.tokens.store import Store

_REMOTE_READ_THREADS = 64


class _Selection(grain.transforms.DatasetSelectionMap):
    """In place of `MapDataset.mix`, which rounds its weights."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._numbers = {task: number for number, task in enumerate(schedule.tasks)}

    def __len__(self) -> int:
        return len(self._schedule)

    def __getitem__(self, index: int) -> tuple[int, int]:
        task, position = self._schedule[index]
        return self._numbers[task], position


def scheduled(series: Mapping[MixtureTask, Series], schedule: Schedule) -> grain.MapDataset[Row]:
    tasks = [
        grain.MapDataset.range(schedule.rows[task]).map(series[task].__getitem__)
        for task in schedule.tasks
    ]
    return grain.MapDataset.select_from_datasets(tasks, _Selection(schedule))


def run_rows(config: DataConfig, store: Store, schedule: Schedule) -> grain.MapDataset[Row]:
    """Every row of the run, in order."""
    return scheduled(all_rows(config, store, schedule), schedule)


def read_threads(store: Store) -> int:
    return _REMOTE_READ_THREADS if any(map(is_remote, store.folders)) else 1


def batches_of(
    dataset: grain.MapDataset[Row],
    rows_per_step: int,
    first_step: int = 0,
    rows: Sequence[int] | None = None,
    threads: int = 1,
) -> Iterator[Row]:
    """Yields one host's `rows` of each batch, read ahead of the step. No other row is touched."""
    own = range(rows_per_step) if rows is None else rows

    def own_row(index: int) -> Row | None:
        step, place = divmod(index, len(own))
        return dataset[step * rows_per_step + own[place]]

    steps = len(dataset) // rows_per_step
    ahead = grain.MapDataset.range(steps * len(own)).map(own_row)[first_step * len(own) :]
    if threads == 1:
        return iter(ahead.batch(len(own)).to_iter_dataset(grain.ReadOptions(1, 2)))
    # Each row of a bucket waits for its requests, so the rows of one batch are read side by side.
    options = grain.ReadOptions(threads, max(4 * threads, 2 * len(own)))
    return iter(ahead.to_iter_dataset(options).batch(len(own)))
