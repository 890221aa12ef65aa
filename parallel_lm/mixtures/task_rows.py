"""The series of rows that one task gives to a run."""

import bisect

import numpy as np

from parallel_lm.config.components import DataConfig
from parallel_lm.errors import UserError
from parallel_lm.languages import ENGLISH
from parallel_lm.mixtures.protocols import PROTOCOLS, PairPool
from parallel_lm.mixtures.schedule import Schedule
from parallel_lm.mixtures.series import PairRows, TextRows
from parallel_lm.mixtures.tasks import MixtureTask
from parallel_lm.runtime.files import derive_seed
from parallel_lm.tokens.store import Pairs, Store


def draw_pool(pairs: Pairs, budget_rows: int, config: DataConfig, language: str) -> range:
    """A seeded window of the stored rows, which are in random order, that both `standard` and
    `split` use up within the budget."""
    start = derive_seed(config.seed, "pool", language) % pairs.rows
    origin = pairs.before(start)

    def tokens_when_split(rows: int) -> int:
        count, english, other = np.subtract(pairs.before(start + rows), origin).tolist()
        return english + other + 2 * count * config.mixture.split_tags

    sizes = range(1, min(budget_rows, pairs.rows) + 1)
    size = bisect.bisect_right(sizes, budget_rows * config.context, key=tokens_when_split)
    return range(start, start + max(1, size))


def task_rows(
    task: MixtureTask, config: DataConfig, store: Store, schedule: Schedule
) -> TextRows | PairRows:
    length, seed = config.context, derive_seed(config.seed, "order", task.name)
    source = schedule.tasks.index(task)
    if task.part != "parallel":
        return TextRows(store.documents(task.language, task.kind).ring, length, seed, source)
    if store.row_length != length:
        raise UserError(
            f"{store.folders[0]}: packed for model.context={store.row_length}, not {length}; "
            "set that context, or prepare the corpus again"
        )
    pairs = store.pairs(task.language, task.kind)
    same_pairs = [t for t in schedule.tasks if (t.kind, t.language) == (task.kind, task.language)]
    rows = draw_pool(pairs, sum(schedule.rows[t] for t in same_pairs), config, task.language)
    tags = store.tokenizer.tag_id(ENGLISH), store.tokenizer.tag_id(task.language)
    pool = PairPool(pairs, rows, tags, config.mixture.split_tags)
    return PROTOCOLS[task.form].rows(pool, length, seed, source)
