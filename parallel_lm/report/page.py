"""The report as one HTML page that needs no other file."""

import base64
import io
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
import markupsafe
import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from parallel_lm.report import notes
from parallel_lm.report.arms import Arm
from parallel_lm.report.details import PART_NAMES
from parallel_lm.report.document import Document, with_interval
from parallel_lm.report.headlines import DIFFERENCES, groups_of
from parallel_lm.report.measures import GROUP_NAMES
from parallel_lm.report.paper import paper_differences
from parallel_lm.report.summary import Summary
from parallel_lm.runtime.printable import visible

# Okabe and Ito's colours, which stay apart under colour blindness.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_UNITS = {"translation": "chrF", "bits_per_byte": "lower is better"}
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "svg.hashsalt": "report",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
}

Curves = Mapping[Arm, Sequence[Sequence[float]]]


class _Chart(NamedTuple):
    title: str
    image: str


def html(document: Document, summary: Summary) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: (
            value if isinstance(value, markupsafe.Markup) else visible(str(value))
        ),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    colours = dict(zip(summary.scores, itertools.cycle(_COLOURS), strict=False))
    return templates.get_template("page.html.jinja").render(
        document=document,
        forest_section=DIFFERENCES,
        forest=list(_forest(summary)),
        charts=list(_charts(summary, colours)),
        colours=colours,
    )


def _title(group: str) -> str:
    return f"{GROUP_NAMES[group]} ({_UNITS.get(group, 'accuracy, %')})"


def _forest(summary: Summary) -> Iterator[dict[str, Any]]:
    """A panel for each group, since their units differ."""
    for group in groups_of(summary):
        rows: list[dict[str, Any]] = []
        for comparison, deltas in summary.differences.items():
            means = {m.benchmark: s for m, s in deltas.items() if m.group == group and not m.part}
            shown = means if len(means) > 2 else dict(list(means.items())[:1])
            for benchmark, score in shown.items():
                printed = None if benchmark else paper_differences(comparison).get(group)
                rows.append(
                    {
                        "label": benchmark or comparison.label,
                        "is_benchmark": bool(benchmark),
                        "text": with_interval(score.estimate, group, signed=True),
                        "estimate": score.estimate,
                        "seeds": list(score.by_seed.values()) if len(score.by_seed) > 1 else [],
                        "paper": [] if printed is None else [printed],
                    }
                )
        values = [0, *(v for row in rows for v in (*row["estimate"], *row["seeds"], *row["paper"]))]
        ticks = MaxNLocator(4).tick_values(min(values), max(values) if any(values) else 1)
        if rows:
            labels = {tick: f"{tick:z.3g}".replace("-", "−") for tick in ticks}
            axis = ticks[0], ticks[-1]
            yield {"title": _title(group), "rows": rows, "ticks": labels, "axis": axis}


def _charts(summary: Summary, colours: Mapping[Arm, str]) -> Iterator[_Chart]:
    def curves(group: str, name: str, scale: int = 1) -> Curves:
        return {
            arm: [(t, scale * p[group][name]) for t, p in own.items() if name in p.get(group, {})]
            for arm, own in summary.milestones.items()
        }

    for group in groups_of(summary):
        scores = curves(group, "score")
        if all(len(curve) < 2 for curve in scores.values()):
            continue
        controls = curves(group, "floor" if group == "translation" else "chance")
        yield _Chart(_title(group), _plot(scores, controls, colours, marker="o"))
        if any((wrong := curves(group, "wrong_language", scale=100)).values()):
            yield _Chart("Wrong language (% of outputs)", _plot(wrong, {}, colours, marker="o"))
    for part, name in PART_NAMES.items():
        whole = {arm: own[part] for arm, own in summary.losses.items() if part in own}
        # The first steep fall would flatten everything after it.
        if losses := {arm: curve[len(curve) // 12 :] for arm, curve in whole.items()}:
            yield _Chart(f"Training loss: {name}", _plot(losses, {}, colours, marker=""))


def _plot(solid: Curves, dashed: Curves, colours: Mapping[Arm, str], marker: str) -> str:
    image = io.BytesIO()
    with matplotlib.rc_context(_STYLE):
        axes = (figure := Figure(figsize=(3.6, 2.3))).add_axes((0.14, 0.19, 0.82, 0.78))
        for curves, style in ((solid, f"{marker}-"), (dashed, ":")):
            for arm, curve in curves.items():
                tokens, values = ([point[axis] for point in curve] for axis in (0, 1))
                axes.plot(tokens, values, style, color=colours[arm], linewidth=1.3, markersize=3)
        axes.set(xlabel="Tokens", xlim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.xaxis.set_major_formatter(lambda tokens, _: notes.count(tokens))
        figure.savefig(image, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
