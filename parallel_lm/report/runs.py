"""Reads what a report needs from run folders."""

import dataclasses
import sys
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pydantic

from parallel_lm.checkpoints.run_folder import RunFolder
from parallel_lm.config.components import RunConfig
from parallel_lm.config.evaluation import Benchmark, EvaluationConfig
from parallel_lm.errors import UserError
from parallel_lm.evaluation.results import TaskResult
from parallel_lm.report.statistics import Items
from parallel_lm.runtime.files import Path, PathLike


class TaskKey(NamedTuple):
    group: str
    benchmark: str
    language: str
    direction: str

    def __str__(self) -> str:
        return f"{self.benchmark} {self.direction or self.language}"


class ScoredTask(NamedTuple):
    items: Items
    details: TaskResult
    """Without its items, which take far less memory as arrays."""
    score: float

    def difference_from(self, other: "ScoredTask") -> str | None:
        """What makes the two no answers to the same questions, if anything."""
        for setting in ("metric", "shots", "signature"):
            ours, theirs = getattr(self.details, setting), getattr(other.details, setting)
            if ours != theirs:
                return f"{setting} {ours}, not {theirs}"
        # The second statistic is the size of the item itself, whatever the model answers.
        ours, theirs = (
            dict(zip(task.items.ids, task.items.statistics[:, 1].tolist(), strict=True))
            for task in (self, other)
        )
        return None if ours == theirs else f"other items ({len(ours):,} against {len(theirs):,})"


@dataclasses.dataclass(eq=False)
class Run:
    folder: RunFolder
    tasks: dict[TaskKey, ScoredTask]
    """Its results at the last step; empty if it is not finished."""
    translator: RunFolder
    """Where the model that wrote its text would be, if it is a synthetic run."""

    @classmethod
    def read(cls, folder: RunFolder, translator: Path | None = None) -> "Run":
        usual = folder.path.parent.parent / f"synthesis/seed{folder.config.seed}/translator"
        return cls(folder, read_tasks(folder, folder.config.steps), RunFolder(translator or usual))

    @property
    def config(self) -> RunConfig:
        return self.folder.config

    @property
    def benchmarks(self) -> dict[str, Benchmark]:
        """Those of the config that the run was started with."""
        return EvaluationConfig(**self.folder.section("evaluation")).benchmarks

    @property
    def kind(self) -> str:
        return self.config.mixture.name or self.config.mixture.protocol


def find_runs(folders: Iterable[PathLike]) -> list[RunFolder]:
    """Each run once, where a folder is a run, a study, or a folder of runs."""
    found: dict[Path, RunFolder] = {}
    for folder in map(Path, folders):
        if not folder.is_dir():
            raise UserError(f"{folder}: no such folder; name the --out of a study or of a run")
        if (folder / "runs").is_dir():
            inside = [folder, *sorted((folder / "runs").iterdir())]
        else:
            inside = [folder] if RunFolder(folder).exists() else sorted(folder.iterdir())
        runs = [run for run in map(RunFolder, inside) if run.path.is_dir() and run.exists()]
        if not runs:
            raise UserError(f"{folder}: holds no run; name the --out of a study or of a run")
        found |= {run.path: run for run in runs}
    return list(found.values())


def read_tasks(run: RunFolder, step: int) -> dict[TaskKey, ScoredTask]:
    tasks = {}
    for path in sorted(run.results_folder(step).glob("[!.]*.json")):
        try:
            result = TaskResult.load(path)
        except pydantic.ValidationError:
            raise UserError(f"{path}: damaged; score the run again with `eval --suite`") from None
        ids = list(map(sys.intern, result.item_ids))
        items = Items(result.metric, ids, np.array(result.statistics))
        if not np.isfinite(items.statistics).all():
            raise UserError(f"{path}: holds no finite score; leave this diverged run out")
        details = result.model_copy(update={"item_ids": [], "statistics": []})
        key = TaskKey(result.group, result.benchmark, result.language, result.direction)
        tasks[key] = ScoredTask(items, details, result.score)
    return tasks
