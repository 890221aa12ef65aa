"""The corpus of a config, whether it is generated, still to be prepared, or already stored."""

import os
from collections.abc import Sequence

from parallel_lm.config import Config
from parallel_lm.config.loading import changed
from parallel_lm.errors import UserError
from parallel_lm.files import Path, PathLike, absolute
from parallel_lm.study.world import materialize
from parallel_lm.tokens.prepare import open_stores, prepare
from parallel_lm.tokens.recipe import Recipe
from parallel_lm.tokens.store import Store


def with_files(config: Config, folder: PathLike) -> Config:
    """The config with a generated corpus written out, as sources and benchmarks like any other."""
    return materialize(config, Path(folder) / "generated") if config.corpus.generated else config


def open_corpus(config: Config, folder: PathLike) -> tuple[Config, Store]:
    config = with_files(config, folder)
    if config.corpus.stores:
        return config, open_stores(config, *config.corpus.stores)
    if not config.corpus.sources:
        raise UserError(f"{config.name}: has no corpus; set corpus.sources or corpus.stores")
    return config, prepare(config, folder)


def shared_corpus(config: Config, folder: PathLike) -> tuple[Config, Store]:
    """The first host prepares it, and the others then find it done."""
    from parallel_lm import cluster  # Loads JAX, which `prepare` by itself does not need.

    cluster.join()
    return cluster.on_leader(lambda: open_corpus(config, folder)) or open_corpus(config, folder)


def refuse_new_sources(config: Config, folder: Path) -> None:
    """For a store that a run has trained on, which `prepare` would replace."""
    recipe = None if config.corpus.stores else Recipe.load(folder)
    if recipe and (added := sorted(config.corpus.sources.keys() - recipe.sources.keys())):
        raise UserError(
            f"{folder}: a run has trained on it without the source {added[0]}; "
            "leave that out, or choose another --out"
        )


def with_stores(config: Config, folders: Sequence[PathLike]) -> Config:
    """The config as a run keeps it: with the places of the stores that it was trained on."""
    places = [os.fspath(absolute(folder)) for folder in folders]
    return changed(config, {"corpus": {"stores": places}})
