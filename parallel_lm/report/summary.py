"""Every number of a report, computed once for all its formats."""

import collections
import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from parallel_lm.report import arms
from parallel_lm.report.arms import Arm, Comparison, Family
from parallel_lm.report.measures import Measure, average, measures_of
from parallel_lm.report.runs import Run, ScoredTask, TaskKey, read_tasks
from parallel_lm.report.statistics import Estimate, draw_scores
from parallel_lm.runtime.files import PathLike

_CONTROLS = ("floor", "wrong_language", "chance")
_CURVE_POINTS = 200

Point = dict[str, float]
"""A `score`, with those controls that its metric has."""
Points = dict[str, Point]
"""By group."""


class Score(NamedTuple):
    estimate: Estimate
    by_seed: dict[int, float]
    controls: dict[str, float]

    @property
    def seed_gap(self) -> float | None:
        """How far two seeds differ, on average."""
        gaps = [abs(a - b) for a, b in itertools.combinations(self.by_seed.values(), 2)]
        return float(np.mean(gaps)) if gaps else None


@dataclasses.dataclass
class Summary:
    scores: dict[Arm, dict[Measure, Score]] = dataclasses.field(default_factory=dict)
    differences: dict[Comparison, dict[Measure, Score]] = dataclasses.field(default_factory=dict)
    seeds: dict[Arm, dict[int, Points]] = dataclasses.field(default_factory=dict)
    milestones: dict[Arm, dict[int, Points]] = dataclasses.field(default_factory=dict)
    """By tokens."""
    losses: dict[Arm, dict[str, list[list[float]]]] = dataclasses.field(default_factory=dict)
    """By part of the mixture: (tokens, loss)."""
    translators: dict[Arm, Points] = dataclasses.field(default_factory=dict)
    """The post-trained model that wrote a synthetic arm's text."""
    warnings: list[str] = dataclasses.field(default_factory=list)


def summarize(folders: Sequence[PathLike]) -> Summary:
    families, warnings = arms.find_families(folders)
    summary = Summary(warnings=warnings)
    for family in families:
        _add_family(summary, family)
    return summary


def _add_family(summary: Summary, family: Family) -> None:
    runs = [run for arm in family.arms for run in arm.runs]
    keys = arms.shared_tasks(runs)
    summary.warnings += arms.confounds(family)
    if lacking := _lacking(runs, keys):
        summary.warnings.append(f"Left out, since not every run has a result: {lacking}.")
    measures, task_draws = measures_of(keys), _draw(runs, keys)
    draws: dict[Arm, dict[Measure, np.ndarray]] = {}
    for arm in family.arms:
        draws[arm], summary.scores[arm] = {}, {}
        for measure, members in measures.items():
            seeds = [average({key: task_draws[run, key] for key in members}) for run in arm.runs]
            draws[arm][measure] = np.mean(seeds, axis=0)
            summary.scores[arm][measure] = Score(
                Estimate.of(draws[arm][measure]),
                {seed: float(own[0]) for seed, own in zip(arm.seeds, seeds, strict=True)},
                _controls([run.tasks for run in arm.runs], members),
            )
        summary.seeds[arm] = {run.config.seed: _points([run.tasks], run, keys) for run in arm.runs}
        summary.milestones[arm] = _milestones(arm, keys)
        summary.losses[arm] = _losses(arm)
        if arm.first.kind == "synthetic":
            summary.translators[arm] = _points(list(map(_translator, arm.runs)), arm.first, keys)
    for first, second in family.comparisons:
        differences = summary.differences[Comparison(first, second)] = {}
        for measure in measures:
            ours, theirs = (summary.scores[arm][measure].by_seed for arm in (first, second))
            by_seed = {seed: ours[seed] - theirs[seed] for seed in ours if seed in theirs}
            estimate = Estimate.of(draws[first][measure] - draws[second][measure])
            differences[measure] = Score(estimate, by_seed, {})


def _lacking(runs: Sequence[Run], shared: Sequence[TaskKey]) -> str:
    partial = {str(key) for run in runs for key in run.tasks.keys() - set(shared)}
    scored = {key.benchmark for run in runs for key in run.tasks}
    unscored = {name for run in runs for name in run.benchmarks} - scored
    return ", ".join(sorted(partial | unscored))


def _draw(runs: Sequence[Run], keys: Sequence[TaskKey]) -> dict[tuple[Run, TaskKey], np.ndarray]:
    benchmarks = collections.defaultdict(list)
    for run, key in itertools.product(runs, keys):
        benchmarks[key.group, key.benchmark].append((run, key))
    draws: dict[tuple[Run, TaskKey], np.ndarray] = {}
    for cells in benchmarks.values():
        results = [run.tasks[key].items for run, key in cells]
        draws.update(zip(cells, draw_scores(results), strict=True))
    return draws


def _controls(seeds: Sequence[Mapping[TaskKey, ScoredTask]], members: Sequence[TaskKey]) -> Point:
    controls = {}
    for name in _CONTROLS:
        values = {key: [getattr(tasks[key].details, name) for tasks in seeds] for key in members}
        if not any(None in per_seed for per_seed in values.values()):
            controls[name] = float(average(values).mean())
    return controls


def _points(
    seeds: Sequence[Mapping[TaskKey, ScoredTask]], like: Run, keys: Sequence[TaskKey]
) -> Points:
    """The groups in which every seed answered the very questions that `like` did at its end."""
    points = {}
    for measure, members in measures_of(keys).items():
        if measure == Measure(measure.group) and all(
            key in tasks and not tasks[key].difference_from(like.tasks[key])
            for tasks, key in itertools.product(seeds, members)
        ):
            score = average({key: [tasks[key].score for tasks in seeds] for key in members}).mean()
            points[measure.group] = {"score": float(score)} | _controls(seeds, members)
    return points


def _milestones(arm: Arm, keys: Sequence[TaskKey]) -> dict[int, Points]:
    config, milestones = arm.first.config, {}
    for step in arm.first.folder.scored_steps():
        last = step == config.steps
        seeds = [run.tasks if last else read_tasks(run.folder, step) for run in arm.runs]
        if points := _points(seeds, arm.first, keys):
            milestones[step * config.tokens_per_step] = points
    return milestones


def _translator(run: Run) -> dict[TaskKey, ScoredTask]:
    steps = run.translator.scored_steps()
    return read_tasks(run.translator, steps[-1]) if steps else {}


def _losses(arm: Arm) -> dict[str, list[list[float]]]:
    """Per part, since a pair's second half is easy and would flatter a run's overall loss."""
    parts = collections.defaultdict(list)
    for line in (line for run in arm.runs for line in run.folder.metrics()):
        for name, loss in line.items():
            if name.startswith("loss/part/") and np.isfinite(loss):
                parts[name.removeprefix("loss/part/")].append((line["tokens"], loss))
    curves = {}
    for part, points in parts.items():
        bins = min(_CURVE_POINTS, len({tokens for tokens, _ in points}))
        curves[part] = [chunk.mean(0).tolist() for chunk in np.array_split(sorted(points), bins)]
    return curves
