"""The corpus of a config, whether it is generated, still to be prepared, or already stored."""

from typing import Any

from parallel_lm import demo
from parallel_lm.config import Config
from parallel_lm.config.components import PrepareConfig
from parallel_lm.config.loading import changed
from parallel_lm.errors import UserError
from parallel_lm.runtime.files import Path, PathLike, absolute
from parallel_lm.tokens.prepare import open_stores, prepare
from parallel_lm.tokens.provenance import Provenance
from parallel_lm.tokens.store import Store


def with_generated_corpus(config: Config, root: PathLike) -> Config:
    """Writes a generated corpus, and names its files as sources and benchmarks like any others."""
    if not config.corpus.generated:
        return config
    demo.write_corpus(config.corpus.generated, config.languages, root := absolute(root))
    corpus, benchmarks = demo.corpus_settings(root, config.languages), demo.benchmark_settings(root)
    return changed(config, {"corpus": corpus, "evaluation": {"benchmarks": benchmarks}})


def open_corpus(config: Config, folder: PathLike) -> tuple[Config, Store]:
    config = with_generated_corpus(config, Path(folder) / "generated")
    if config.corpus.stores:
        return config, open_stores(PrepareConfig.of(config), *config.corpus.stores)
    if not config.corpus.sources:
        raise UserError(f"{config.name}: has no corpus; set corpus.sources or corpus.stores")
    return config, prepare(PrepareConfig.of(config), folder)


def shared_corpus(config: Config, folder: PathLike) -> tuple[Config, Store]:
    """The first host prepares it, and the others then find it done."""
    from parallel_lm.runtime import cluster  # Loads JAX, which `prepare` by itself does not need.

    cluster.join()
    return cluster.on_leader(lambda: open_corpus(config, folder)) or open_corpus(config, folder)


def refuse_new_sources(config: Config, folder: Path) -> None:
    """For a store that a run has trained on, which `prepare` would replace."""
    provenance = None if config.corpus.stores else Provenance.load(folder)
    if provenance and (added := sorted(config.corpus.sources.keys() - provenance.sources.keys())):
        raise UserError(
            f"{folder}: a run has trained on it without the source {added[0]}; "
            "leave that out, or choose another --out"
        )


def origin_of(config: Config, store: Store) -> dict[str, Any]:
    """The config as a run stores it: with the places of the stores that it was trained on."""
    corpus = config.corpus.replace(stores=tuple(str(absolute(f)) for f in store.folders))
    return config.replace(corpus=corpus).model_dump(mode="json")
