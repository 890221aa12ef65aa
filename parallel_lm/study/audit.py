"""Finds the corpus and schedule to audit or export: a run's own, or those of a config."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

from parallel_lm.checkpoints.run_folder import RunFolder
from parallel_lm.config import load_config
from parallel_lm.config.components import DataConfig
from parallel_lm.errors import UserError
from parallel_lm.mixtures.audit import audit
from parallel_lm.mixtures.schedule import Schedule
from parallel_lm.study.single import open_corpus
from parallel_lm.tokens.store import Store
from parallel_lm.training.pretrain import schedule_of


@contextlib.contextmanager
def data_of(
    config_or_run: str, overrides: Sequence[str]
) -> Iterator[tuple[DataConfig, Store, Schedule]]:
    """A config with no `corpus.stores` has its corpus prepared in a temporary folder."""
    if (run := RunFolder(config_or_run)).exists():
        if overrides or "mixture" not in run.record["data"]:
            raise UserError(f"{run.path}: name a pretraining run, and give no overrides")
        store = _store_of(run)
        yield DataConfig.of(run.config), store, schedule_of(run.config, store, run)
        return
    with tempfile.TemporaryDirectory() as folder:
        config, store = open_corpus(load_config(config_or_run, overrides), folder)
        yield DataConfig.of(config), store, schedule_of(config, store, RunFolder(folder))


def audit_of(config_or_run: str, overrides: Sequence[str], steps: int) -> dict[str, Any]:
    with data_of(config_or_run, overrides) as data:
        return audit(*data, steps)


def _store_of(run: RunFolder) -> Store:
    """Where the run found it, or else inside the run's or the study's folder, which may move."""
    nearby = ([parent / "corpus"] for parent in (run.path, run.path.parent.parent))
    recorded = run.section("corpus")["stores"]
    for folders in (recorded, *nearby):
        with contextlib.suppress(UserError):
            if (store := Store(*folders)).fingerprint == run.record["data"]["corpus"]:
                return store
    places = ", ".join(recorded)
    raise UserError(f"{run.path}: its corpus is no longer in {places}; put it back there")
