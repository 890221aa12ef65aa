"""Runs a study's steps in order. Each step knows how to skip what it has already done."""

import gc
import itertools
import tempfile
from collections.abc import Sequence

from parallel_lm.checkpoints.loading import load_model
from parallel_lm.checkpoints.run_folder import RunFolder
from parallel_lm.config import Config
from parallel_lm.config.components import PrepareConfig, RunConfig, SuiteConfig
from parallel_lm.config.loading import changed
from parallel_lm.errors import UserError
from parallel_lm.evaluation.checks import check_room, check_suite
from parallel_lm.evaluation.results import TaskResult
from parallel_lm.evaluation.suite import evaluate, not_covered
from parallel_lm.mixtures.tasks import task_shares
from parallel_lm.model.sharding import make_layout
from parallel_lm.runtime import cluster
from parallel_lm.runtime.files import Path, PathLike
from parallel_lm.runtime.progress import say
from parallel_lm.study.corpus import (
    origin_of,
    refuse_new_sources,
    shared_corpus,
    with_generated_corpus,
)
from parallel_lm.tokens.provenance import overlap_warnings
from parallel_lm.tokens.store import Store
from parallel_lm.training.pretrain import pretrain
from parallel_lm.training.step import abstract_batch, abstract_state


def train_run(config: Config, out: PathLike) -> None:
    """One run by itself, with its corpus inside its folder unless `corpus.stores` names one."""
    cluster.join()
    _check_devices(config)
    if (run := RunFolder(out)).exists():
        run.require_same(config)
        refuse_new_sources(config, run.path / "corpus")
    config, store = shared_corpus(config, run.path / "corpus")
    pretrain(RunConfig.of(config), store, out, origin_of(config, store))


def run_study(config: Config, out: PathLike) -> str | None:
    """The report as text; None on all hosts but the first."""
    from parallel_lm.report import write_report
    from parallel_lm.study import synthesis

    cluster.join()
    folder, arms = Path(out), _arms(config)
    runs = {arm: RunFolder(folder / "runs" / f"{arm[0]}-seed{arm[1]}") for arm in arms}
    _check_devices(config)
    for arm, run in runs.items():
        if run.exists():
            run.require_same(_arm_config(config, *arm, run, ()))
    if any(run.exists() for run in runs.values()):
        refuse_new_sources(config, folder / "corpus")
    cluster.on_leader(lambda: with_generated_corpus(config, folder / "corpus/generated"))
    config = with_generated_corpus(config, folder / "corpus/generated")
    check_suite(SuiteConfig.of(config))
    say(
        f"{config.name}: {len(runs)} run(s) of {config.model.parameters:,} parameters and "
        f"{config.steps:,} steps each, scored on {len(config.evaluation.benchmarks)} "
        f"benchmark(s): {', '.join(run.path.name for run in runs.values())}"
    )
    config, real = shared_corpus(config, folder / "corpus")
    _check_corpus(config, real)
    check_room(SuiteConfig.of(config), real.tokenizer, config.context)
    if any(protocol == "synthetic" and not run.exists() for (protocol, _), run in runs.items()):
        synthesis.check_inputs(config, real)
    for number, ((protocol, seed), run) in enumerate(runs.items()):
        earlier = [runs[arm] for arm in arms[:number] if arm[1] == seed]
        run_config, store = _arm_config(config, protocol, seed, run, earlier), real
        if protocol == "synthetic":
            synthesis_dir = folder / "synthesis" / f"seed{seed}"
            store = synthesis.synthetic_corpus(
                run_config, real, runs["standard", seed].path, synthesis_dir
            )
        gc.collect()  # An earlier model that a cycle still holds would take room on the devices.
        pretrain(RunConfig.of(run_config), store, run.path, origin_of(run_config, store))
        _score(run_config, run)
    paths, warnings = (
        [run.path for run in runs.values()],
        overlap_warnings(PrepareConfig.of(config), real.folders),
    )
    return cluster.on_leader(lambda: write_report(paths, folder, warnings))


def score_suite(
    config: Config, model: str, step: int | None, out: PathLike | None
) -> list[TaskResult]:
    with tempfile.TemporaryDirectory() as scratch:
        suite = SuiteConfig.of(with_generated_corpus(config, scratch))
        check_suite(suite)
        for _, name, language in not_covered(suite):
            say(f"{name}: has no {language}")
        loaded = load_model(model, step=step, devices=config.devices)
        if out is None and loaded.step is not None:
            out = RunFolder(model).results_folder(loaded.step)
        if out is None:
            say("Results are not kept; with --out DIR they are, and a stopped suite resumes.")
        return evaluate(loaded, suite, out)


def _arms(config: Config) -> list[tuple[str, int]]:
    protocols = list(dict.fromkeys(config.study.protocols))
    if config.mixture.name and len(protocols) > 1:
        raise UserError(
            "mixture.name fixes how pairs are shown, so a study cannot vary that; "
            "use `train`, `eval` and `report` for each mixture, or set mixture.shares"
        )
    if "synthetic" in protocols:  # Its translator comes from the standard run.
        protocols = list(dict.fromkeys(["standard", *protocols]))
    seeds = dict.fromkeys(config.study.seeds or [config.seed])
    return [(protocol, seed) for seed in seeds for protocol in protocols]


def _arm_config(
    config: Config, protocol: str, seed: int, run: RunFolder, earlier: Sequence[RunFolder]
) -> Config:
    """A run whose first stages equal an earlier run's starts from that run's checkpoint."""
    config = changed(config, {"seed": seed, "mixture": {"protocol": protocol}})
    if run.exists() and len(config.mixture.all_stages()) > 1:
        own = run.config.train.model_dump(include={"branch_from", "branch_step"})
        return changed(config, {"train": own})
    for parent in earlier if not config.train.branch_from else ():
        stages = zip(_stage_tasks(config)[:-1], _stage_tasks(parent.config), strict=False)
        if same := len(list(itertools.takewhile(lambda both: both[0] == both[1], stages))):
            step = sum(
                stage["steps"] for stage in parent.record["data"]["mixture"]["stages"][:same]
            )
            branch = {"branch_from": str(parent.path), "branch_step": step}
            return changed(config, {"train": branch}) if 0 < step < config.steps else config
    return config


def _stage_tasks(config: RunConfig) -> list[dict]:
    stages = config.mixture.all_stages()
    return [task_shares(stage.shares, config.mixture, config.languages) for stage in stages]


def _check_devices(config: Config) -> None:
    layout = make_layout(config.devices)
    abstract_batch(config, layout)
    abstract_state(config, layout)


def _check_corpus(config: Config, store: Store) -> None:
    for protocol in config.study.protocols:
        for tasks in _stage_tasks(changed(config, {"mixture": {"protocol": protocol}})):
            for task in tasks:
                if (config.mixture.language_weights or {}).get(task.language, 1):
                    store.require(task.real_kind, task.language)


def _score(config: Config, run: RunFolder) -> None:
    milestones = {round(fraction * config.steps) for fraction in config.checkpoints.milestones}
    for step in sorted(milestones | {config.steps}):
        # A branched run has no checkpoint of its parent's milestones.
        if (run.checkpoints / str(step)).exists():
            model = load_model(run.path, step=step, devices=config.devices)
            evaluate(model, SuiteConfig.of(config), run.results_folder(step))
