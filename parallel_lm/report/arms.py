"""Groups runs into arms, and warns when a comparison is confounded."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, get_args

from parallel_lm.checkpoints.run_folder import RunFolder
from parallel_lm.config.components import RunConfig
from parallel_lm.config.mixture import Protocol
from parallel_lm.errors import UserError
from parallel_lm.report.design import Design, PlannedArm, protocol_comparisons
from parallel_lm.report.runs import Run, TaskKey, find_runs
from parallel_lm.runtime.files import Path, PathLike, absolute, fingerprint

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
    planned: PlannedArm | None = None
    """Its entry in study.json; None if the arm was inferred from its runs' settings."""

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


class Family(NamedTuple):
    """Arms that are compared with each other."""

    arms: list[Arm]
    comparisons: list[Comparison]


def find_families(folders: Sequence[PathLike]) -> tuple[list[Family], list[str]]:
    """The finished runs in some folders, with warnings. A study's plan names its arms. Other runs
    are grouped by their settings, and so are several studies of protocols, which may add seeds or
    protocols to each other."""
    places = list(dict.fromkeys(map(absolute, folders)))
    families, unplanned, runs = [], [], []
    warnings: list[str] = []
    for place in places:
        design = Design.load(place) if place.is_dir() else None
        if design is None or (len(places) > 1 and design.varies_only_protocols):
            unplanned.append(place)
            continue
        prefix = f"{place.name}/" * (len(places) > 1)
        arms = {arm.name: Arm(_started(place, arm), prefix + arm.name, arm) for arm in design.arms}
        runs += [run for arm in arms.values() for run in arm.runs]
        families.append(_finished_part(arms, design))
        warnings += design.warnings
    known = {run.folder.path for run in runs}
    others = [Run.read(folder) for folder in find_runs(unplanned) if folder.path not in known]
    families += _inferred_families([run for run in others if run.tasks])
    if not (families := [family for family in families if family.arms]):
        raise UserError(
            f"{(others[0].folder.path if others else places[0])}: has no results at its last step; "
            "let it finish, then score it with `eval --suite`"
        )
    labels = [arm.label for family in families for arm in family.arms]
    if len(set(labels)) < len(labels):
        raise UserError("two of these studies have one name; rename a folder, or report them apart")
    unfinished = dict.fromkeys(run.folder.path for run in runs + others if not run.tasks)
    warnings += [f"{path} is left out: it has no results at its last step." for path in unfinished]
    return families, warnings


def _started(study: Path, arm: PlannedArm) -> list[Run]:
    return [
        Run.read(folder, study / run.translator if run.translator else None)
        for run in sorted(arm.runs, key=lambda run: run.seed)
        if (folder := RunFolder(study / run.folder, run.results)).exists()
    ]


def _finished_part(arms: dict[str, Arm], design: Design) -> Family:
    for arm in arms.values():
        arm.runs = [run for run in arm.runs if run.tasks]
    pairs = [Comparison(arms[first], arms[second]) for first, second in design.comparisons]
    return Family(
        [arm for arm in arms.values() if arm.runs],
        [pair for pair in pairs if pair.first.runs and pair.second.runs],
    )


def settings_of(config: RunConfig) -> dict[str, Any]:
    """What the arms of a matched comparison have in common."""
    values = config.model_dump(mode="json")
    return {"languages": values["languages"]} | {
        f"{section}.{key}": value
        for section, free in _FREE_TO_DIFFER.items()
        for key, value in values[section].items()
        if key not in free
    }


def _inferred_families(runs: Sequence[Run]) -> list[Family]:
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
    return [Family(arms, _paper_comparisons(arms)) for arms in families]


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


def _paper_comparisons(arms: Sequence[Arm]) -> list[Comparison]:
    places = protocol_comparisons([arm.first.kind for arm in arms])
    return [Comparison(arms[first], arms[second]) for first, second in places]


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


def confounds(family: Family) -> Iterator[str]:
    """Reasons why a Δ may measure more than the difference that was intended."""
    for first, second in family.comparisons:
        both = f"{first.label} and {second.label}"
        ours, theirs = settings_of(first.first.config), settings_of(second.first.config)
        if not first.planned and (keys := [key for key in ours if ours[key] != theirs[key]]):
            differences = "; ".join(f"{key} ({ours[key]} and {theirs[key]})" for key in keys)
            yield f"{both} are not matched, so their Δ also measures: {differences}."
        if first.seeds != second.seeds:
            yield f"{both} have different seeds, so their Δ includes the effect of the seed."
        if len({_tokenizer_of(first), _tokenizer_of(second)} - {None}) > 1:
            yield f"{both} have different tokenizers, so their Δ includes the tokenizer's effect."
    # A synthetic run reads a second store by design.
    real = [r for arm in family.arms if not arm.planned for r in arm.runs if r.kind != "synthetic"]
    if len({run.folder.record["data"].get("corpus") for run in real}) > 1:
        labels = ", ".join(arm.label for arm in family.arms)
        yield f"The runs of {labels} were not all trained on the same prepared corpus."


def _tokenizer_of(arm: Arm) -> str | None:
    try:
        return arm.first.folder.tokenizer().fingerprint
    except UserError:  # Results may have been copied without their model.
        return None
