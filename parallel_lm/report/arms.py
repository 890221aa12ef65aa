"""Groups runs into arms, and warns when a comparison is confounded."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, get_args

from parallel_lm.config.components import RunConfig
from parallel_lm.config.mixture import Protocol
from parallel_lm.errors import UserError
from parallel_lm.report.runs import Run, TaskKey
from parallel_lm.runtime.files import fingerprint

_PROTOCOLS = get_args(get_args(Protocol)[0])
_PROTOCOL_SUFFIX = re.compile(f"_({'|'.join(_PROTOCOLS)})$")
_FREE_TO_DIFFER = {
    "mixture": {"protocol", "name", "module"},
    "model": set(),
    "train": {"branch_from", "branch_step"},
    "translation": {"batch"},
}


@dataclasses.dataclass(eq=False)
class Arm:
    """Runs that differ only in their seed."""

    runs: list[Run]
    label: str = ""

    @property
    def first(self) -> Run:
        return self.runs[0]

    @property
    def seeds(self) -> list[int]:
        return [run.config.seed for run in self.runs]


class Comparison(NamedTuple):
    first: Arm
    second: Arm

    @property
    def label(self) -> str:
        return f"{self.first.label} − {self.second.label}"


def settings_of(config: RunConfig) -> dict[str, Any]:
    """What the arms of a matched comparison have in common."""
    values = config.model_dump(mode="json")
    return {"languages": values["languages"]} | {
        f"{section}.{key}": value
        for section, free in _FREE_TO_DIFFER.items()
        for key, value in values[section].items()
        if key not in free
    }


def families_of(runs: Sequence[Run]) -> list[list[Arm]]:
    """A family's arms are compared with each other. They share their settings, except that an arm
    with no such partner joins the first family in its languages."""
    grouped: dict[tuple[str, int], dict[str, Arm]] = collections.defaultdict(dict)
    seen = collections.Counter[tuple[str, str, int]]()
    for run in runs:
        settings = fingerprint(settings_of(run.config))
        seen[settings, run.kind, run.config.seed] += 1  # A repeated seed is no further seed.
        family = grouped[settings, seen[settings, run.kind, run.config.seed]]
        family.setdefault(run.kind, Arm([])).runs.append(run)
    families: list[list[Arm]] = []
    for by_kind in sorted(grouped.values(), key=lambda family: len(family) == 1):
        arms = [by_kind[kind] for kind in sorted(by_kind, key=_place)]
        languages = arms[0].first.config.languages
        hosts = [family for family in families if family[0].first.config.languages == languages]
        if len(arms) == 1 and hosts:
            hosts[0].extend(arms)
        else:
            families.append(arms)
    _label([arm for family in families for arm in family])
    return families


def _place(kind: str) -> int:
    return _PROTOCOLS.index(kind) if kind in _PROTOCOLS else len(_PROTOCOLS)


def _label(arms: Sequence[Arm]) -> None:
    """The shortest kind of name that tells all arms apart."""
    for arm in arms:
        arm.runs.sort(key=lambda run: run.config.seed)
    runs = [arm.first for arm in arms]
    paths = [run.folder.path.parts for run in runs]
    shared = len(
        list(itertools.takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False)))
    )
    schemes = (
        [run.kind for run in runs],
        [f"{_PROTOCOL_SUFFIX.sub('', run.config.name)}/{run.kind}" for run in runs],
        ["/".join(parts[shared:]) for parts in paths],
    )
    labels = next(labels for labels in schemes if len(set(labels)) == len(arms))
    for arm, label in zip(arms, labels, strict=True):
        arm.label = label


def comparisons_in(family: Sequence[Arm]) -> list[Comparison]:
    """In the paper's order: standard minus the others, but synthetic minus standard."""
    anchor = next((arm for arm in family if arm.first.kind == "standard"), family[0])
    comparisons = [
        Comparison(arm, anchor) if arm.first.kind == "synthetic" else Comparison(anchor, arm)
        for arm in family
        if arm is not anchor
    ]
    kinds = {arm.first.kind: arm for arm in reversed(family)}
    if {"standard", "split", "unpaired"} <= kinds.keys():
        comparisons.append(Comparison(kinds["split"], kinds["unpaired"]))
    return comparisons


def shared_tasks(runs: Sequence[Run]) -> list[TaskKey]:
    """The tasks that every run has a result for. Those must have asked the same questions."""
    first, *others = runs
    shared = [key for key in first.tasks if all(key in run.tasks for run in others)]
    if not shared:
        raise UserError(
            f"{first.folder.path}: shares no benchmark with all the other runs; "
            "score them with one `eval --suite`, or report on them apart"
        )
    for key in shared:
        for run in others:
            if difference := run.tasks[key].difference_from(first.tasks[key]):
                raise UserError(
                    f"{run.folder.results_folder(run.config.steps)}: {key} was scored with "
                    f"{difference} as in {first.folder.path}; score both with one `eval --suite`"
                )
    return shared


def mismatches(family: Sequence[Arm]) -> Iterator[str]:
    """Reasons why a Δ in this family may measure more than the protocol."""
    for first, second in comparisons_in(family):
        both = f"{first.label} and {second.label}"
        ours, theirs = settings_of(first.first.config), settings_of(second.first.config)
        if keys := [key for key in ours if ours[key] != theirs[key]]:
            differences = "; ".join(f"{key} ({ours[key]} and {theirs[key]})" for key in keys)
            yield f"{both} are not matched, so their Δ also measures: {differences}."
        if first.seeds != second.seeds:
            yield f"{both} have different seeds, so their Δ includes the effect of the seed."
    # A synthetic run reads a second store by design.
    real = [run for arm in family for run in arm.runs if run.kind != "synthetic"]
    if len({run.folder.record["data"].get("corpus") for run in real}) > 1:
        labels = ", ".join(arm.label for arm in family)
        yield f"The runs of {labels} were not all trained on the same prepared corpus."
