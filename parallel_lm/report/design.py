"""A study's arms, runs and comparisons, as its study.json records them."""

from collections.abc import Sequence
from typing import Any, Self

from parallel_lm.config.base import Section
from parallel_lm.runtime.files import Path, read_versioned

PLAN_FILE = "study.json"
PLAN_FORMAT = ("study plan", 1)
REPORT_FORMAT = ("report", 1)
ROOT = "{study}"
"""Stands for the study's folder in the stored plan, so that the folder may be moved."""


class PlannedRun(Section):
    """Its paths are relative to the study's folder."""

    seed: int
    folder: str
    results: str = "results"
    """A folder inside `folder`. Arms that train alike but are prompted differently share a run,
    and each has results of its own."""
    translator: str | None = None
    """The model that wrote a synthetic run's text."""


class PlannedArm(Section):
    name: str
    curve: str = ""
    """In a sweep, the entry of `study.arms` that this arm repeats."""
    point: dict[str, Any] = {}
    """In a sweep, the value of each swept key."""
    changes: dict[str, Any] = {}
    """What the arm and the sweep set, by dotted key."""
    runs: tuple[PlannedRun, ...] = ()
    is_untrained: bool = False
    """True for `start`, the released model that the other arms continue. It has one run, whose
    seed means nothing and whose folder needs only the results of step 0. If no comparison names
    it, the report compares every trained arm with it."""


class Design(Section):
    arms: tuple[PlannedArm, ...] = ()
    comparisons: tuple[tuple[str, str], ...] = ()
    """Each Δ is the first arm minus the second."""
    warnings: tuple[str, ...] = ()

    @classmethod
    def load(cls, study: Path) -> Self | None:
        """Returns None for a folder that has no plan."""
        if not (study / PLAN_FILE).exists():
            return None
        content = read_versioned(study / PLAN_FILE, *PLAN_FORMAT)
        return cls(**{name: moved(content[name], ROOT, str(study)) for name in cls.model_fields})

    @property
    def varies_only_protocols(self) -> bool:
        return all(arm.changes == {"mixture.protocol": arm.name} for arm in self.arms)


def moved(value: Any, old: str, new: str) -> Any:
    """Rewrites every path under the folder `old`."""
    if isinstance(value, dict):
        return {key: moved(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [moved(item, old, new) for item in value]
    is_inside = isinstance(value, str) and f"{value}/".startswith(f"{old}/")
    return new + value.removeprefix(old) if is_inside else value


def protocol_comparisons(protocols: Sequence[str]) -> list[tuple[int, int]]:
    """Places in `protocols`, in the paper's order: standard minus each of the others, but
    synthetic minus standard, and then split minus unpaired."""
    anchor = protocols.index("standard") if "standard" in protocols else 0
    pairs = [
        (place, anchor) if protocol == "synthetic" else (anchor, place)
        for place, protocol in enumerate(protocols)
        if place != anchor
    ]
    if {"standard", "split", "unpaired"} <= set(protocols):
        pairs.append((protocols.index("split"), protocols.index("unpaired")))
    return pairs
