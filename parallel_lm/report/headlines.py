"""The sections that answer the study's question; a terminal shows only these."""

from collections.abc import Mapping, Sequence

from parallel_lm import languages
from parallel_lm.report import notes
from parallel_lm.report.document import (
    MISSING,
    Section,
    Table,
    interval,
    number,
    percent,
    with_interval,
)
from parallel_lm.report.measures import GROUP_NAMES, Measure, in_order
from parallel_lm.report.paper import paper_differences
from parallel_lm.report.summary import Points, Score, Summary

DIFFERENCES = "Differences"
_FACTS = {
    "taught_facts": "Facts taught in every language",
    "english_only_facts": "Facts taught only in English",
}


def all_measures(summary: Summary) -> list[Measure]:
    return in_order(measure for scores in summary.scores.values() for measure in scores)


def groups_of(summary: Summary) -> list[str]:
    return [m.group for m in all_measures(summary) if m == Measure(m.group)]


def point_header(groups: Sequence[str]) -> list[str]:
    names = {"translation": ["chrF", "Floor", "Wrong language"]}
    return [name for group in groups for name in names.get(group, [GROUP_NAMES[group]])]


def point_cells(points: Points, groups: Sequence[str]) -> list[str]:
    cells = []
    for group in groups:
        point = points.get(group, {})
        cells.append(number(point.get("score"), group))
        if group == "translation":
            cells += [number(point.get("floor"), group), percent(point.get("wrong_language"))]
    return cells


def _group_cells(values: Mapping[str, str], groups: Sequence[str]) -> list[str]:
    """Cells under `point_header` for what is no score, and so has no controls."""
    cells = []
    for group in groups:
        cells += [values.get(group, ""), *["", ""] * (group == "translation")]
    return cells


def _points(scores: Mapping[Measure, Score], part: str = "") -> Points:
    return {
        measure.group: {"score": score.estimate.value} | score.controls
        for measure, score in scores.items()
        if measure == Measure(measure.group, part=part)
    }


def _score_table(summary: Summary, caption: str, part: str) -> Table:
    points = {arm.label: _points(scores, part) for arm, scores in summary.scores.items()}
    groups = [group for group in GROUP_NAMES if any(group in own for own in points.values())]
    rows = [[label, *point_cells(own, groups)] for label, own in points.items() if own]
    first, *others = (
        {group: number(point["chance"], group) for group, point in own.items() if "chance" in point}
        for own in points.values()
    )
    if first and all(chances == first for chances in others):
        rows.append(["(chance)", *_group_cells(first, groups)])
    return Table(caption, ["Run", *point_header(groups)], rows)


def english(summary: Summary) -> Section:
    table = _score_table(summary, "Scores in English", languages.ENGLISH)
    return Section("English", [table])


def scores(summary: Summary) -> Section:
    tables = [_score_table(summary, "Mean over the languages besides English", "")]
    explanations = {
        "translation": "The floor is the chrF of the same outputs against shuffled references: "
        "only the part above it is translation.",
        "monolingual": "Monolingual scores are percent accuracy.",
        "cross_lingual": "Cross-lingual items have a question and choices in different languages.",
        "bits_per_byte": "Fewer bits per byte are better.",
    }
    return Section("Scores", tables, [" ".join(explanations[g] for g in groups_of(summary))])


def differences(summary: Summary) -> Section:
    papers = {comparison: paper_differences(comparison) for comparison in summary.differences}
    header = ["Comparison", "Group", "Δ", "95% interval"] + ["Paper's Δ"] * any(papers.values())
    rows = []
    for comparison, deltas in summary.differences.items():
        for group in (group for group in GROUP_NAMES if Measure(group) in deltas):
            delta, printed = deltas[Measure(group)].estimate, papers[comparison].get(group)
            cells = [number(delta.value, group, True), interval(delta, group, True)]
            row = [comparison.label, GROUP_NAMES[group], *cells, number(printed, group, True)]
            rows.append(row[: len(header)])
    text = "Intervals come from a paired bootstrap, which covers the choice of test items only."
    if all(len(arm.runs) == 1 for arm in summary.scores):
        text += " One seed cannot show how much training itself varies; set study.seeds for that."
    return Section(DIFFERENCES, [Table("Δ of the group scores", header, rows, 2)], [text])


def seeds(summary: Summary) -> Section:
    groups, runs = groups_of(summary), []
    for arm, own in summary.seeds.items():
        if len(own) > 1:
            runs += [[arm.label, str(seed), *point_cells(p, groups)] for seed, p in own.items()]
            means = {g: summary.scores[arm].get(Measure(g)) for g in groups}
            gaps = {g: number(score.seed_gap, g) for g, score in means.items() if score}
            runs.append([arm.label, "gap", *_group_cells(gaps, groups)])
    deltas = []
    for pair, differences in summary.differences.items():
        means = {g: differences.get(Measure(g)) for g in groups}
        if len(shared := [seed for seed in pair.first.seeds if seed in pair.second.seeds]) > 1:
            for seed in shared:
                cells = [number(s.by_seed[seed] if s else None, g, True) for g, s in means.items()]
                deltas.append([pair.label, str(seed), *cells])
    tables = [
        Table("Scores by seed", ["Run", "Seed", *point_header(groups)], runs, 2),
        Table("Δ by seed", ["Comparison", "Seed", *(GROUP_NAMES[g] for g in groups)], deltas, 2),
    ]
    text = "The gap is the mean distance between two seeds. A Δ no larger than it may be chance."
    return Section("Spread between seeds", tables, [text])


def recipe(summary: Summary) -> Section:
    """The paper's Table 3, with the translator between its two models."""
    tables, groups = [], groups_of(summary)
    for pair, differences in summary.differences.items():
        if (pair.first.first.kind, pair.second.first.kind) != ("synthetic", "standard"):
            continue
        models = {
            f"Baseline ({pair.second.label})": _points(summary.scores[pair.second]),
            "Post-trained to translate": summary.translators[pair.first],
            f"Trained on its text ({pair.first.label})": _points(summary.scores[pair.first]),
        }
        ours = {m.group: s.estimate for m, s in differences.items() if m == Measure(m.group)}
        deltas = {
            pair.label: {g: number(delta.value, g, True) for g, delta in ours.items()},
            "Paper's Δ": {g: number(d, g, True) for g, d in paper_differences(pair).items()},
        }
        rows = [[label, *point_cells(points, groups)] for label, points in models.items() if points]
        rows += [[label, *_group_cells(cells, groups)] for label, cells in deltas.items() if cells]
        tables.append(Table("Real against synthetic data", ["Model", *point_header(groups)], rows))
    return Section("The synthesis recipe", tables)


def transfer(summary: Summary) -> Section:
    """The generated world's facts, by the language that they are asked in."""
    tables, verdicts = [], []
    for benchmark, caption in _FACTS.items():
        asked = [m for m in all_measures(summary) if m[:2] == ("monolingual", benchmark) and m.part]
        sides = [(arm.label, own, False) for arm, own in summary.scores.items()]
        sides += [
            (pair.label, own, True)
            for pair, own in summary.differences.items()
            if pair.first.first.kind == "synthetic"
        ]
        rows = [
            [label]
            + [
                with_interval(own[m].estimate, m.group, signed) if m in own else MISSING
                for m in asked
            ]
            for label, own, signed in sides
            if any(measure in own for measure in asked)
        ]
        tables.append(Table(caption, ["Run", *(m.part_name for m in asked)], rows))
        if benchmark == "english_only_facts":
            verdicts = [_verdict(summary, m) for m in asked if m.part != languages.ENGLISH]
    return Section("Transfer of facts", tables, verdicts)


def _verdict(summary: Summary, measure: Measure) -> str:
    own = {
        arm.label: scores[measure] for arm, scores in summary.scores.items() if measure in scores
    }
    chance = max(score.controls["chance"] for score in own.values())
    above = [label for label, score in own.items() if score.estimate.low > chance]
    return (
        f"Asked in {measure.part_name}, facts taught only in English are clearly above chance "
        f"({chance:.1f}%) in: {', '.join(above) or 'no run'}."
    )


def gaps(summary: Summary) -> Section:
    missing = [
        [GROUP_NAMES[group], benchmark or "(it has none)", ", ".join(codes)]
        for (group, benchmark), codes in notes.not_covered(summary).items()
    ]
    shortened = [
        [*key, f"{lost:,}", f"{asked:,}"]
        for key, (lost, asked) in notes.shortened_prompts(summary).items()
    ]
    tables = [
        Table("Languages with no score", ["Group", "Benchmark", "Languages"], missing, 3),
        Table(
            "Prompts that lost shots to fit the context",
            ["Run", "Benchmark", "Shortened", "Of"],
            shortened,
            2,
        ),
    ]
    return Section("Not covered", tables)
