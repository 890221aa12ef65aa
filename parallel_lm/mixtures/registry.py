"""SeqIO's registry, the one road from a mixture's name to its shares.

SeqIO's rates count examples. Every Task here yields packed rows of one length, so a rate is a
share of tokens.
"""

import functools
import importlib
import itertools
import math
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import seqio
import tensorflow as tf

from parallel_lm import languages
from parallel_lm.config.components import DataConfig
from parallel_lm.config.paper import paper_runs
from parallel_lm.errors import UserError, suggestion
from parallel_lm.mixtures import binding
from parallel_lm.mixtures.rows import TOKEN_FIELDS, Row
from parallel_lm.mixtures.schedule import Schedule, stage_ends
from parallel_lm.mixtures.task_rows import task_rows
from parallel_lm.mixtures.tasks import FORMS, MixtureTask, language_weight, part_shares, task_shares
from parallel_lm.runtime.files import fingerprint
from parallel_lm.tokens.store import Store

# TensorFlow only carries rows here; the accelerators belong to JAX.
tf.config.set_visible_devices([], "GPU")

_VOCABULARY = seqio.PassThroughVocabulary(size=2**31 - 1)
_FEATURES = {name: seqio.Feature(_VOCABULARY, add_eos=False) for name in TOKEN_FIELDS}
_our_tasks: dict[str, seqio.Task] = {}


class RunMixture(seqio.Mixture):
    """A Mixture whose `get_dataset` follows the trainer's exact schedule, not random draws."""

    def __init__(self, name: str, tasks: Sequence[tuple[str, Any]], staged: bool = False) -> None:
        super().__init__(name, tasks)
        self.stages = list(tasks) if staged else [(name, 1.0)]

    def get_dataset(self, *args: Any, **kwargs: Any) -> tf.data.Dataset:
        config, store = _bound_corpus()
        schedule = _schedule(self, config)
        slots = range(len(schedule))
        tasks = {task: task_rows(task, config, store, schedule) for task in schedule.tasks}
        return _dataset(lambda: (tasks[t][n] for t, n in map(schedule.__getitem__, slots)), config)


def _bound_corpus() -> tuple[DataConfig, Store]:
    config, store = binding.current()
    if store is None:
        raise UserError("no corpus is bound; call parallel_lm.mixtures.bind(config, store) first")
    return config, store


def _dataset(rows: Callable[[], Iterator[Row]], config: DataConfig) -> tf.data.Dataset:
    signature = dict.fromkeys(TOKEN_FIELDS, tf.TensorSpec([config.context], tf.int32))
    return tf.data.Dataset.from_generator(
        lambda: ({name: row[name] for name in TOKEN_FIELDS} for row in rows()),
        output_signature=signature,
    )


def _task_dataset(
    task: MixtureTask, split: str, shuffle_files: bool, seed: int | None = None
) -> Any:
    """The rows that the bound run takes from this task; a whole run's if it takes none."""
    config, store = _bound_corpus()
    schedule = freeze(config, store)
    if task not in schedule.tasks:
        schedule = Schedule([{"steps": config.steps, "weights": {task.name: 1}}], config.rows)
    rows = task_rows(task, config, store, schedule)
    return _dataset(lambda: map(rows.__getitem__, range(schedule.rows[task])), config)


def _add_tasks(codes: Sequence[str]) -> None:
    english = MixtureTask("text", languages.ENGLISH)
    for task in [english, *itertools.starmap(MixtureTask, itertools.product(FORMS, codes))]:
        if task.name not in _our_tasks:
            source = seqio.FunctionDataSource(functools.partial(_task_dataset, task), ["train"])
            # The rows come shuffled; a buffer of one keeps their order.
            _our_tasks[task.name] = seqio.TaskRegistry.add(
                task.name, source, _FEATURES, shuffle_buffer_size=1
            )


def _rate(share: float, codes: Sequence[str], task: seqio.Task) -> float:
    config, store = binding.current()
    return share * language_weight(MixtureTask.named(task.name), codes, config.mixture, store)


def _add_mixture(name: str, config: DataConfig) -> None:
    stages = config.mixture.all_stages()
    names = [f"{name}_stage{n + 1}" for n in range(len(stages))] if len(stages) > 1 else [name]
    for stage_name, stage in zip(names, stages, strict=True):
        shares = task_shares(stage.shares, config.mixture, config.languages)
        rates = [(t.name, functools.partial(_rate, s, config.languages)) for t, s in shares.items()]
        seqio.MixtureRegistry.add_provider(stage_name, RunMixture(stage_name, rates))
    if len(stages) > 1:
        portions = [(n, stage.portion) for n, stage in zip(names, stages, strict=True)]
        seqio.MixtureRegistry.add_provider(name, RunMixture(name, portions, staged=True))


def mixture_names() -> list[str]:
    return sorted(name for name in seqio.MixtureRegistry.names() if not name.startswith("config_"))


def lookup(name: str) -> seqio.Mixture | seqio.Task:
    if name not in seqio.MixtureRegistry.names() and name not in seqio.TaskRegistry.names():
        raise UserError(f"no mixture is named {name!r}; {suggestion(name, mixture_names())}")
    return seqio.get_mixture_or_task(name)


def task_weights(mixture: seqio.Mixture | seqio.Task) -> dict[str, float]:
    """Token shares by task name, summing to one."""
    tasks = seqio.get_subtasks(mixture)
    for task in tasks:
        if task.preprocessors or task is not _our_tasks.get(task.name):
            raise UserError(
                f"mixture {mixture.name}: Task {task.name!r} is not one of parallel-lm's, or has "
                "preprocessors, which the trainer would not run; use Tasks such as text_en"
            )
    is_task = isinstance(mixture, seqio.Task)
    rates = {task.name: 1.0 if is_task else mixture.get_rate(task) for task in tasks}
    if min(rates.values()) < 0 or not (total := math.fsum(rates.values())) > 0:
        raise UserError(f"mixture {mixture.name}: rates must not be negative, or all zero")
    return {name: rate / total for name, rate in rates.items() if rate}


def describe(name: str) -> dict[str, Any]:
    weights = task_weights(lookup(name))
    return {"name": name, "shares": part_shares(weights), "tasks": weights}


def stages_of(mixture: seqio.Mixture | seqio.Task) -> list[tuple[float, dict[str, float]]]:
    """Each stage's portion of the run, and its task weights."""
    if not isinstance(mixture, RunMixture):
        return [(1.0, task_weights(mixture))]
    return [(portion, task_weights(lookup(name))) for name, portion in mixture.stages]


def _schedule(mixture: seqio.Mixture | seqio.Task, config: DataConfig) -> Schedule:
    portions, weights = zip(*stages_of(mixture), strict=True)
    spans = itertools.pairwise([0, *stage_ends(portions, config.steps)])
    stages = [{"steps": b - a, "weights": w} for (a, b), w in zip(spans, weights, strict=True)]
    return Schedule(stages, config.rows)


def mixture_of(config: DataConfig) -> seqio.Mixture | seqio.Task:
    """The Mixture that a config names, or the one that its shares describe."""
    _add_tasks(config.languages)
    if config.mixture.module:
        _import(config.mixture.module)
    if config.mixture.name:
        return lookup(config.mixture.name)
    name = "config_" + fingerprint(config.model_dump(mode="json", include={"mixture", "languages"}))
    if name not in seqio.MixtureRegistry.names():
        _add_mixture(name, config)
    return lookup(name)


def _import(module: str) -> None:
    if module.endswith(".py") or "/" in module:
        raise UserError(f"mixture.module: {module} is a file; give its name as `import` takes it")
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(f"mixture.module: {error}; add its folder to PYTHONPATH") from None
    except Exception as error:  # The user's own code.
        frames = traceback.extract_tb(error.__traceback__)
        places = [
            f"{frame.filename}:{frame.lineno}" for frame in frames if frame.name == "<module>"
        ]
        place = places[0] if places else "mixture.module"
        raise UserError(f"{place}: {type(error).__name__}: {error!s:.200}") from None


def freeze(config: DataConfig, store: Store | None) -> Schedule:
    with binding.bound(config, store):
        return _schedule(mixture_of(config), config)


_add_tasks(languages.NON_ENGLISH)
for _name, _config in paper_runs().items():
    _add_mixture(_name, DataConfig.of(_config))
