"""A report as sections of plain text and tables, before any format applies."""

from collections.abc import Sequence
from typing import NamedTuple

from parallel_lm.report.statistics import Estimate

MISSING = "–"


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    """The first so many columns hold text, and the others numbers."""


class Section(NamedTuple):
    title: str
    tables: Sequence[Table]
    text: Sequence[str] = ()
    detail: bool = False
    """Left out on a terminal, and folded on the page."""


class Document(NamedTuple):
    title: str
    notices: Sequence[str]
    sections: Sequence[Section]


def number(value: float | None, group: str, signed: bool = False) -> str:
    if value is None:
        return MISSING
    digits = 3 if group == "bits_per_byte" else 2
    return f"{value:{'+' if signed else ''}z.{digits}f}".replace("-", "−")


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{share:.1%}"


def interval(estimate: Estimate, group: str, signed: bool = False) -> str:
    return f"[{number(estimate.low, group, signed)}, {number(estimate.high, group, signed)}]"


def with_interval(estimate: Estimate, group: str, signed: bool = False) -> str:
    return f"{number(estimate.value, group, signed)} {interval(estimate, group, signed)}"
