"""Which steps of a plan are done, and what `--dry-run` prints."""

import io
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

from parallel_lm.config.base import as_overrides
from parallel_lm.report.design import PLAN_FILE
from parallel_lm.runtime.files import Path, write_whole
from parallel_lm.runtime.printable import visible
from parallel_lm.study.plan import Plan, step_id
from parallel_lm.study.steps import Evaluate, Report, Step, Train


def receipt_of(step: Step, study: Path) -> Path | None:
    """Results and reports are replaced when their settings change, so their files do not show that
    they are current. A receipt holds the id of the step that last finished them."""
    return study / "steps" / f"{step.name}.done" if isinstance(step, Evaluate | Report) else None


def write_receipt(step: Step, study: Path) -> None:
    if receipt := receipt_of(step, study):
        write_whole(receipt, step_id(step, study))


def done_steps(steps: Sequence[Step], study: Path) -> set[str]:
    """Judged from the files that are there. Only running a step verifies what is inside them."""
    done: set[str] = set()
    has_receipts = (study / PLAN_FILE).exists()
    for step in steps:
        is_current = True
        if receipt := receipt_of(step, study):
            matches = receipt.exists() and receipt.read_text() == step_id(step, study)
            is_current = done.issuperset(step.needs) and (matches or not has_receipts)
        if is_current and step.has_output():
            done.add(step.name)
    return done


def dry_run(steps: Sequence[Step], study: Path) -> dict[str, Any]:
    done = done_steps(steps, study)
    lines = []
    for step in steps:
        tokens = flops = 0
        if isinstance(step, Train):
            tokens = step.tokens_left()
            flops = tokens * step.config.model.flops_per_token
        line = {"name": step.name, "kind": step.kind, "done": step.name in done}
        lines.append(line | {"needs": list(step.needs), "tokens": tokens, "flops": flops})
    return {"steps": lines}


def describe(plan: Plan, lines: Sequence[dict[str, Any]]) -> str:
    arms = Table("arm", "changes", box=None, pad_edge=False)
    for arm in plan.arms:
        arms.add_row(visible(arm.name), visible(as_overrides(arm.changes)) or "nothing")
    steps = Table("step", "state", "tokens left", "needs", box=None, pad_edge=False)
    steps.columns[2].justify = "right"
    for line in lines:
        needs = "every evaluation" if line["kind"] == "report" else ", ".join(line["needs"])
        left = f"{line['tokens']:,}" if line["tokens"] else ""
        steps.add_row(line["name"], "done" if line["done"] else "to do", left, needs)
    tokens, flops = (sum(line[key] for line in lines) for key in ("tokens", "flops"))
    summary = [
        "Comparisons: " + (", ".join(f"{a} − {b}" for a, b in plan.comparisons) or "none"),
        f"Still to train: {tokens:,} tokens, about {flops:.2g} FLOPs"
        + ", besides post-training and synthesis" * any(n["kind"] == "synthesize" for n in lines),
        *(f"Warning: {warning}" for warning in plan.warnings),
    ]
    text = io.StringIO()
    Console(file=text, width=10_000, markup=False, emoji=False).print(arms, "", steps)
    return "\n".join([*(line.rstrip() for line in text.getvalue().splitlines()), "", *summary])
