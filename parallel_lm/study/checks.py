"""Finds a study's mistakes before anything trains."""

from collections.abc import Sequence
from typing import Any

from parallel_lm.config import Config
from parallel_lm.config.base import differing_keys
from parallel_lm.errors import UserError, blaming
from parallel_lm.runtime.files import Path, fingerprint
from parallel_lm.runtime.progress import say
from parallel_lm.study.arms import Arm
from parallel_lm.study.history import History
from parallel_lm.study.plan import Plan, run_folder
from parallel_lm.study.steps import Evaluate, Prepare, Step
from parallel_lm.tokens.store import Store


def refuse_changed_arms(current: Sequence[Arm], plan: Plan, study: Path, history: History) -> None:
    """The runs of one arm must differ in their seed alone, whichever command trained them."""
    seeds = {entry.name: [run.seed for run in entry.runs] for entry in plan.arms}
    changes = {entry.name: entry.changes for entry in history.plan.arms}
    for arm in current:
        folders = {seed: run_folder(arm.name, seed) for seed in seeds[arm.name]}
        runs = {seed: history.started[f] for seed, f in folders.items() if f in history.started}
        with blaming(f"arm {arm.name}"):
            for seed, run in runs.items():
                train = arm.config.train
                if len(arm.config.mixture.all_stages()) > 1 and not train.branch_from:
                    own = run.config.train.model_dump(include={"branch_from", "branch_step"})
                    train = train.replace(**own)
                run.require_same(arm.config.replace(seed=seed, train=train))
            if runs and (earlier := history.plan.inputs.get(arm.name)):
                refuse_new_sources(arm.config, study / earlier.corpus)
                before = _deciding(earlier.config, changes[arm.name])
                _require_equal(before, _deciding(arm.config, arm.entry.changes))


def _require_equal(before: dict[str, Any], now: dict[str, Any]) -> None:
    sections = before.keys() & now.keys()
    if differences := differing_keys(*({s: own[s] for s in sections} for own in (before, now))):
        key, old, new = differences[0]
        raise UserError(
            f"has trained with {key}={old}, not {new}; change it back, give the arm a new name, "
            "or choose another --out"
        )


def _deciding(config: Config, changes: dict[str, Any]) -> dict[str, Any]:
    """What decides an arm's weights besides the settings that its run folders check. Paths are left
    out, since files may move; the step that reads them compares their text."""
    # A run may resume with another compute type, but not if that type is what the arm tests.
    settings: dict[str, Any] = {"devices": {"dtype": changes.get("devices.dtype")}}
    if not config.corpus.stores:
        corpus = config.corpus.model_dump(mode="json", include={"cleaning", "shard_characters"})
        filters = config.corpus.cleaning.active
        corpus["cleaning"] |= {"enabled": bool(filters), "filters": list(filters)}
        settings["corpus"] = corpus | {"sources": dict.fromkeys(config.corpus.sources, "present")}
    if config.mixture.protocol == "synthetic":
        translator, paths = config.synthesis.translator, {"aligned", "conversations"}
        settings["synthesis"] = config.synthesis.deciding()
        if translator:
            settings["synthesis"]["translator"] = translator.deciding()
        else:
            settings["posttrain"] = config.posttrain.model_dump(exclude=paths)
    return settings


def refuse_new_sources(config: Config, folder: Path) -> None:
    """Refuses to add a source to a store that a run has trained on, which `prepare` would
    replace."""
    from parallel_lm.tokens.provenance import Provenance

    provenance = None if config.corpus.stores else Provenance.load(folder)
    if provenance and (added := sorted(config.corpus.sources.keys() - provenance.sources.keys())):
        raise UserError(
            f"{folder}: a run has trained on it without the source {added[0]}; "
            f"leave corpus.sources.{added[0]} out, or choose another --out"
        )


def check_before_preparing(plan_steps: Sequence[Step], chosen: Sequence[Step]) -> None:
    from parallel_lm.evaluation.checks import check_suite

    for step in _one_per_arm(chosen):
        with blaming(step.blame):
            step.check_devices()
    # All runs are scored on one suite. That of a translator is a part of it.
    check_suite(
        next(step.suite for step in plan_steps if isinstance(step, Evaluate) and step.stores)
    )


def check_before_training(chosen: Sequence[Step]) -> None:
    for step in _one_per_arm(chosen):
        with blaming(step.blame):
            step.check_corpus()
    corpora = [step for step in chosen if isinstance(step, Prepare)]
    if len({Store(*step.stores).tokenizer.fingerprint for step in corpora}) > 1:
        say("warning: the arms have different tokenizers, so a Δ includes the tokenizer's effect")


def _one_per_arm(steps: Sequence[Step]) -> list[Step]:
    """A second seed has the mistakes of the first, and a suite need not be read for every arm."""
    distinct: dict[tuple[str, str], Step] = {}
    for step in steps:
        if isinstance(step, Evaluate):
            what = fingerprint(step.model_dump(mode="json", include={"suite", "stores", "context"}))
        else:
            what = step.blame
        distinct.setdefault((step.kind, what), step)
    return list(distinct.values())
