"""Grain turns a schedule into batches. Batch n depends on the corpus, the config and n alone."""

from collections.abc import Iterator

import grain

from parallel_lm.config.components import DataConfig
from parallel_lm.mixtures.rows import Row
from parallel_lm.mixtures.schedule import Schedule
from parallel_lm.mixtures.task_rows import task_rows
from parallel_lm.tokens.store import Store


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


def run_rows(config: DataConfig, store: Store, schedule: Schedule) -> grain.MapDataset[Row]:
    """Every row of the run, in order."""
    tasks = [
        grain.MapDataset.range(schedule.rows[task]).map(
            task_rows(task, config, store, schedule).__getitem__
        )
        for task in schedule.tasks
    ]
    return grain.MapDataset.select_from_datasets(tasks, _Selection(schedule))


def batches_of(
    dataset: grain.MapDataset[Row],
    rows_per_step: int,
    first_step: int = 0,
    rows: slice = slice(None),
    threads: int = 1,
) -> Iterator[Row]:
    """One host's `rows` of each batch, read ahead of the step. No other row is touched."""
    own = range(rows_per_step)[rows]

    def own_row(index: int) -> Row | None:
        step, place = divmod(index, len(own))
        return dataset[step * rows_per_step + own[place]]

    steps = len(dataset) // rows_per_step
    batches = grain.MapDataset.range(steps * len(own)).map(own_row).batch(len(own))[first_step:]
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    return iter(batches.to_iter_dataset(options))
