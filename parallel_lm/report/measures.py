"""How tasks are averaged into the rows of a report."""

import collections
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from parallel_lm import languages
from parallel_lm.report.runs import TaskKey

GROUP_NAMES = {
    "translation": "Translation",
    "monolingual": "Monolingual",
    "cross_lingual": "Cross-lingual",
    "bits_per_byte": "Bits per byte",
}
ANY_OTHER = "xx"


class Measure(NamedTuple):
    group: str
    benchmark: str = ""
    """Empty for the mean of the group's benchmarks."""
    part: str = ""
    """A language or a direction; empty for the mean over the languages besides English."""

    @property
    def part_name(self) -> str:
        codes = languages.split_direction(self.part)
        return " → ".join("X" if code == ANY_OTHER else languages.name(code) for code in codes)


def measures_of(keys: Iterable[TaskKey]) -> dict[Measure, list[TaskKey]]:
    """Every measure that these tasks give, with the tasks that it averages."""
    members = collections.defaultdict(list)
    for key in keys:
        parts = [key.direction or key.language]
        if key.language != languages.ENGLISH:
            parts.append("")
        if key.group == "translation":
            codes = languages.split_direction(key.direction)
            parts.append("-".join(ANY_OTHER if code == key.language else code for code in codes))
        for benchmark in ("", key.benchmark):
            for part in parts:
                members[Measure(key.group, benchmark, part)].append(key)
    return {measure: members[measure] for measure in in_order(members)}


def in_order(measures: Iterable[Measure]) -> list[Measure]:
    def place(measure: Measure) -> tuple:
        codes = languages.split_direction(measure.part)
        others = [code for code in codes if code not in (languages.ENGLISH, ANY_OTHER)]
        group = list(GROUP_NAMES).index(measure.group)
        return group, measure.benchmark, others, bool(measure.part), codes[0] != languages.ENGLISH

    return sorted(set(measures), key=place)


def average(values: Mapping[TaskKey, Any]) -> Any:
    """Directions first, then languages, then benchmarks, so that none weighs by its size."""

    def mean_by(field: str, keys: list[TaskKey], inner: Callable[[list[TaskKey]], Any]) -> Any:
        groups = collections.defaultdict(list)
        for key in keys:
            groups[getattr(key, field)].append(key)
        return np.mean([inner(group) for group in groups.values()], axis=0)

    def language(keys: list[TaskKey]) -> Any:
        return np.mean([values[key] for key in keys], axis=0)

    return mean_by("benchmark", list(values), lambda keys: mean_by("language", keys, language))
