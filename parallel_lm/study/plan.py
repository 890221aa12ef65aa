"""A study's plan, and study.json, which keeps it."""

from collections.abc import Iterable

from parallel_lm.config import Config
from parallel_lm.config.base import Section
from parallel_lm.errors import UserError, suggestion
from parallel_lm.report.design import PLAN_FILE, PLAN_FORMAT, ROOT, Design, moved
from parallel_lm.runtime.files import Path, fingerprint, read_versioned, write_versioned
from parallel_lm.study.steps import Step


class ArmInputs(Section):
    config: Config
    """With the arm's changes applied. Its seed is that of no run in particular."""
    corpus: str
    """The folder of its token store, relative to the study's."""
    is_late: bool = False
    """Whether the shared tokenizer was learnt before this arm's sources were added."""


class Plan(Design):
    baseline: str = ""
    """The arm that the others are compared with if the config names none."""
    inputs: dict[str, ArmInputs] = {}
    """By arm, in the order in which the arms were added."""
    steps: tuple[Step, ...] = ()
    """Each comes after the steps that it needs."""

    def save(self, study: Path) -> None:
        content = self.model_dump(mode="json", exclude={"steps"})
        content["steps"] = [
            {"name": step.name, "kind": step.kind, "id": step_id(step, study)}
            | {"needs": list(step.needs), "folder": step.folder, "settings": step.settings()}
            for step in self.steps
        ]
        write_versioned(study / PLAN_FILE, *PLAN_FORMAT, moved(content, str(study), ROOT))

    @classmethod
    def read(cls, study: Path) -> "Plan":
        """Reads the plan without its steps, which are planned anew by every command."""
        content = read_versioned(study / PLAN_FILE, *PLAN_FORMAT)
        del content["steps"]
        return cls(**moved(content, ROOT, str(study)))


def run_folder(arm: str, seed: int) -> str:
    return f"runs/{arm}-seed{seed}"


def step_id(step: Step, study: Path) -> str:
    """A step's identity in a form that stays the same when the study's folder is moved."""
    return fingerprint(step.kind, moved(step.settings(), str(study), ROOT))


def with_needs(steps: Iterable[Step], name: str) -> list[Step]:
    """Returns one step and all that it needs, in an order in which they can run."""
    by_name = {step.name: step for step in steps}
    if name not in by_name:
        raise UserError(f"--only {name}: the plan has no such step; {suggestion(name, by_name)}")
    ordered: dict[str, Step] = {}

    def visit(step: Step) -> None:
        if step.name not in ordered:
            for need in step.needs:
                visit(by_name[need])
            ordered[step.name] = step

    visit(by_name[name])
    return sorted(ordered.values(), key=lambda step: step.kind != "prepare")
