"""The sections for look-up: benchmarks, languages, milestones and samples."""

import itertools
from collections.abc import Mapping, Sequence

from parallel_lm.config.base import as_overrides
from parallel_lm.report import notes
from parallel_lm.report.document import (
    MISSING,
    Section,
    Table,
    number,
    percent,
    with_interval,
)
from parallel_lm.report.headlines import all_measures, groups_of, point_cells, point_header
from parallel_lm.report.measures import ANY_OTHER, GROUP_NAMES, Measure
from parallel_lm.report.summary import Score, Summary

SAMPLES = "Sample translations"
PART_NAMES = {"english": "English", "non_english": "Other languages", "parallel": "Parallel"}
_MOST_COLUMNS = 3
_SAMPLES_PER_DIRECTION = 2


def _cell(score: Score | None, group: str) -> str:
    if score is None:
        return MISSING
    cell = number(score.estimate.value, group)
    if group != "translation":
        return cell
    floor, wrong = score.controls.get("floor"), score.controls.get("wrong_language")
    return f"{cell} / {number(floor, group)} / {percent(wrong)}"


def _grid(summary: Summary, caption: str, rows: Mapping[Measure, str]) -> list[Table]:
    """A row for each measure; a column for each run and each Δ, in two tables if they are many."""
    group = next(iter(rows)).group
    runs = {
        arm.label: [_cell(own.get(measure), group) for measure in rows]
        for arm, own in summary.scores.items()
        if own.keys() & rows.keys()
    }
    deltas = {
        pair.label: [
            with_interval(own[m].estimate, group, True) if m in own else MISSING for m in rows
        ]
        for pair, own in summary.differences.items()
        if own.keys() & rows.keys()
    }
    chances = {
        m: s.controls.get("chance") for own in summary.scores.values() for m, s in own.items()
    }
    chance = (
        {"Chance": [number(chances[m], group) for m in rows]} if chances[next(iter(rows))] else {}
    )
    scores_caption = caption + ": chrF / floor / wrong language" * (group == "translation")
    if len(runs) + len(deltas) <= _MOST_COLUMNS:
        layouts = {scores_caption: [*chance.items(), *runs.items(), *deltas.items()]}
    else:
        layouts = {
            scores_caption: [*chance.items(), *runs.items()],
            f"{caption}: Δ": [*deltas.items()],
        }
    return [
        Table(
            title,
            ["", *(name for name, _ in columns)],
            list(zip(rows.values(), *(cells for _, cells in columns), strict=True)),
        )
        for title, columns in layouts.items()
        if columns
    ]


def _by(measures: Sequence[Measure], fields: int) -> list[list[Measure]]:
    return [list(same) for _, same in itertools.groupby(measures, key=lambda m: m[:fields])]


def arms(summary: Summary) -> Section:
    rows = [
        [arm.label, as_overrides(arm.planned.changes) or "nothing"]
        for arm in summary.scores
        if arm.planned
    ]
    table = Table("What each arm changes", ["Arm", "Changes"], rows, labels=2)
    return Section("Arms", [table], detail=True)


def benchmarks(summary: Summary) -> Section:
    tables = []
    for measures in _by(all_measures(summary), 1):
        rows = {m: m.benchmark for m in measures if m.benchmark and not m.part}
        rows |= {m: m.part_name for m in measures if not m.benchmark and ANY_OTHER in m.part}
        rows |= {m: "Mean" for m in measures if m == Measure(m.group) and len(rows) > 1}
        tables += _grid(summary, GROUP_NAMES[measures[0].group], rows) if rows else []
    return Section("By benchmark", tables, detail=True)


def by_language(summary: Summary) -> Section:
    tables = []
    parts = [m for m in all_measures(summary) if m.benchmark and m.part and ANY_OTHER not in m.part]
    for measures in _by(parts, 2):
        caption = f"{measures[0].benchmark} ({GROUP_NAMES[measures[0].group].lower()})"
        tables += _grid(summary, caption, {measure: measure.part_name for measure in measures})
    return Section("By language", tables, detail=True)


def training(summary: Summary) -> Section:
    groups = groups_of(summary)
    milestones = [
        [arm.label, notes.count(tokens), *point_cells(points, groups)]
        for arm, own in summary.milestones.items()
        for tokens, points in own.items()
        if len(own) > 1
    ]
    losses = [
        [arm.label, *(f"{own[part][-1][1]:.3f}" if part in own else MISSING for part in PART_NAMES)]
        for arm, own in summary.losses.items()
        if own
    ]
    tables = [
        Table("Scores against tokens", ["Run", "Tokens", *point_header(groups)], milestones),
        Table("Training loss at the end, in nats per token", ["Run", *PART_NAMES.values()], losses),
    ]
    return Section("Milestones and loss", tables, detail=True)


def samples(summary: Summary) -> Section:
    """The same few sentences for every run, chosen by their place in the file."""
    outputs: dict[str, dict[tuple[str, str], list[list[str]]]] = {}
    for arm in summary.scores:
        for key, task in arm.first.tasks.items():
            for sample in task.details.samples[:_SAMPLES_PER_DIRECTION]:
                name = Measure(key.group, part=key.direction).part_name
                sentences = outputs.setdefault(f"{key.benchmark}: {name}", {})
                written = sentences.setdefault((sample.source, sample.reference), [])
                written.append([arm.label, sample.output or "(no output)"])
    tables = []
    for caption, sentences in outputs.items():
        rows = []
        for (source, reference), written in sentences.items():
            rows += [["Source", source], ["Reference", reference], *written]
        tables.append(Table(caption, ["From", "Text"], rows, 2))
    return Section(SAMPLES, tables, detail=True)
