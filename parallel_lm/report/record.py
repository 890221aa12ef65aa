"""The content of report.json, which docs/report.md describes."""

import os
from collections.abc import Mapping
from typing import Any

from parallel_lm.report import notes, statistics
from parallel_lm.report.arms import Arm, Comparison
from parallel_lm.report.measures import Measure
from parallel_lm.report.paper import paper_differences
from parallel_lm.report.summary import Point, Points, Score, Summary

FORMAT, VERSION = "report", 1


def record(summary: Summary) -> dict[str, Any]:
    return {
        "notices": notes.notices(summary),
        "warnings": summary.warnings,
        "bootstrap": {"resamples": statistics.RESAMPLES, "confidence": statistics.CONFIDENCE},
        "runs": {arm.label: _arm(summary, arm) for arm in summary.scores},
        "differences": [_comparison(summary, comparison) for comparison in summary.differences],
        "not_covered": [
            {"group": group, "benchmark": benchmark or None, "languages": codes}
            for (group, benchmark), codes in notes.not_covered(summary).items()
        ],
        "shortened_prompts": [
            {"run": label, "benchmark": benchmark, "shortened": lost, "prompts": asked}
            for (label, benchmark), (lost, asked) in notes.shortened_prompts(summary).items()
        ],
    }


def _arm(summary: Summary, arm: Arm) -> dict[str, Any]:
    config, translator = arm.first.config, summary.translators.get(arm)
    translations = {k: t.details for k, t in arm.first.tasks.items() if k.group == "translation"}
    return {
        "name": config.name,
        "protocol": arm.first.kind,
        "changes": arm.planned.changes if arm.planned else {},
        "seeds": [{"seed": seed} | _groups(own) for seed, own in summary.seeds[arm].items()],
        "folders": [os.fspath(run.folder.path) for run in arm.runs],
        "tokens": config.steps * config.tokens_per_step,
        **_tree(summary.scores[arm], value_name="score"),
        **({"translator": _groups(translator)} if translator else {}),
        "signatures": sorted({result.signature or "" for result in translations.values()}),
        "milestones": [{"tokens": t} | _groups(own) for t, own in summary.milestones[arm].items()],
        "loss": summary.losses[arm],
        "samples": [
            {"benchmark": key.benchmark, "direction": key.direction} | sample.model_dump()
            for key, result in translations.items()
            for sample in result.samples
        ],
    }


def _comparison(summary: Summary, comparison: Comparison) -> dict[str, Any]:
    tree = _tree(summary.differences[comparison], value_name="delta")
    for group, printed in paper_differences(comparison).items():
        tree.get(group, {})["paper"] = printed
    return {"first": comparison.first.label, "second": comparison.second.label} | tree


def _tree(scores: Mapping[Measure, Score], value_name: str) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for (group, benchmark, part), score in scores.items():
        node = tree.setdefault(group, {})
        if benchmark:
            node = node.setdefault("benchmarks", {}).setdefault(benchmark, {})
        if part:
            node = node.setdefault("directions" if "-" in part else "languages", {})
            node = node.setdefault(part, {})
        value, low, high = score.estimate
        node |= _named(group, {value_name: value, "low": low, "high": high} | score.controls)
        node["seed_gap"] = score.seed_gap
        if value_name == "delta":
            node["by_seed"] = score.by_seed
    return tree


def _groups(points: Points) -> Points:
    return {group: _named(group, point) for group, point in points.items()}


def _named(group: str, point: Point) -> Point:
    score_name = "chrf" if group == "translation" else "score"
    return {score_name if name == "score" else name: value for name, value in point.items()}
