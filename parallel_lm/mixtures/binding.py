"""The corpus and settings that SeqIO's registry, which is global, currently stands for."""

import contextlib
import sys
from collections.abc import Iterator

from parallel_lm.config import Config
from parallel_lm.config.components import DataConfig, RunConfig
from parallel_lm.runtime.files import PathLike
from parallel_lm.tokens.store import Store

Binding = tuple[DataConfig, Store | None]
_bindings: list[Binding] = []


def bind(config: Config, *stores: PathLike) -> None:
    """Gives the registry folders from `prepare`, so that rates follow the corpus's languages and
    `get_dataset` yields the rows that a run with `config` trains on."""
    _bindings[:] = [(DataConfig.of(config), Store(*stores).for_context(config.context))]
    # If SeqIO is not loaded yet, the registry adds these languages when it is.
    if registry := sys.modules.get("parallel_lm.mixtures.registry"):
        registry.add_tasks(config.languages, between=True)


@contextlib.contextmanager
def bound(config: DataConfig, store: Store | None) -> Iterator[None]:
    _bindings.append((config, store))
    try:
        yield
    finally:
        _bindings.pop()


def current() -> Binding:
    return _bindings[-1] if _bindings else (DataConfig.of(RunConfig()), None)
