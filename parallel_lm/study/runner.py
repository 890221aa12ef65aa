"""Runs a study: plans it, checks it, and then runs its steps in this process or side by side."""

import contextlib
import functools
import gc
from collections.abc import Callable, Sequence
from typing import Any

from parallel_lm import demo
from parallel_lm.config import Config
from parallel_lm.errors import UserError, blaming
from parallel_lm.runtime import faults
from parallel_lm.runtime.allocator import release_freed_memory
from parallel_lm.runtime.files import Path, PathLike, absolute
from parallel_lm.runtime.lock import holding
from parallel_lm.runtime.progress import say
from parallel_lm.study import checks, resources, status
from parallel_lm.study.arms import expand_arms, generated_folder
from parallel_lm.study.history import History, read_history
from parallel_lm.study.plan import Plan, with_needs
from parallel_lm.study.planner import make_plan
from parallel_lm.study.steps import Posttrain, Report, Step, Train
from parallel_lm.study.workers import Worker, first_to_finish, started_workers


def plan_study(config: Config, study: Path) -> Plan:
    """Reads the folder, and writes nothing."""
    return _plan_and_history(config, study)[0]


def _plan_and_history(config: Config, study: Path) -> tuple[Plan, History]:
    arms = expand_arms(config, study)
    history = read_history(study, arms)
    plan = make_plan(config, arms, study, history)
    checks.refuse_changed_arms(arms, plan, study, history)
    return plan, history


def run_study(
    config: Config, out: PathLike, only: str | None = None, jobs: int | None = None
) -> str | None:
    """Returns the report as text, if this host wrote one."""
    study = absolute(out)
    plan = plan_study(config, study)
    chosen = with_needs(plan.steps, only or "report")
    if jobs is None:
        left = [step for step in chosen if isinstance(step, Train) and not step.has_output()]
        jobs = resources.default_jobs([step.config for step in left])
    slots = resources.slots(jobs) if jobs > 1 else []
    on_first_host(lambda: _open_folder(config, study))
    plan = plan_study(config, study)  # Another command may have added to the folder meanwhile.
    chosen = with_needs(plan.steps, only or "report")
    done = status.done_steps(chosen, study)
    _announce(config, plan, len(chosen) - len(done), jobs)
    with started_workers(slots) as workers:
        _with_devices(workers, functools.partial(checks.check_before_preparing, plan.steps, chosen))
        for step in (step for step in chosen if step.kind == "prepare"):
            run_step(step, study, step.name in done)  # Here, since it uses all cores by itself.
        _with_devices(workers, functools.partial(checks.check_before_training, chosen))
        _run_all([step for step in chosen if step.uses_devices], study, done, workers)
    if not isinstance(report := chosen[-1], Report):
        return None
    on_first_host(lambda: _save_plan(config, study, is_checked=True))
    return run_step(report, study, report.name in done)


def on_first_host(work: Callable[[], Any]) -> Any:
    """The other hosts wait for it. A machine that works alone need not load JAX for that."""
    if not resources.is_one_of_several_hosts():
        return work()
    from parallel_lm.runtime import cluster

    cluster.join()
    return cluster.on_leader(work)


def run_step(step: Step, study: Path, is_done: bool) -> Any:
    """Runs the step under a lock, so that several commands can share the folder. One that had to
    wait finds the work finished, or goes on where a killed command stopped."""
    is_trainer = isinstance(step, Train | Posttrain)
    lock = Path(step.folder) / "lock" if is_trainer else study / "steps" / f"{step.name}.lock"
    with blaming(step.blame), faults.explained(), contextlib.ExitStack() as stack:
        on_first_host(lambda: stack.enter_context(holding(lock)))
        if not is_done and (receipt := status.receipt_of(step, study)):
            on_first_host(lambda: receipt.unlink(missing_ok=True))
        result = _on_devices(step.run) if step.uses_devices else on_first_host(step.run)
        on_first_host(lambda: status.write_receipt(step, study))
    release_freed_memory()
    return result


def _on_devices(work: Callable[[], Any]) -> Any:
    from parallel_lm.runtime import cluster

    cluster.join()
    gc.collect()  # An earlier model that a cycle still holds would take room on the devices.
    return work()


def _with_devices(workers: Sequence[Worker], work: Callable[[], None]) -> None:
    """Runs the work on the devices that the steps will have."""
    if workers:
        workers[0].start("", functools.partial(_on_devices, work))
        workers[0].finish()
    else:
        _on_devices(work)


def _run_all(steps: Sequence[Step], study: Path, done: set[str], workers: list[Worker]) -> None:
    if not workers:
        for step in steps:
            run_step(step, study, step.name in done)
        return
    # Training goes first: it takes longest, and short steps fill the gaps at the end.
    waiting, running = sorted(steps, key=lambda step: step.kind == "evaluate"), {}
    unfinished = {step.name for step in steps}
    while unfinished:
        ready = [step for step in waiting if unfinished.isdisjoint(step.needs)]
        idle = [worker for worker in workers if worker not in running]
        for worker, step in zip(idle, ready, strict=False):
            waiting.remove(step)
            running[worker] = step.name
            worker.start(step.name, functools.partial(run_step, step, study, step.name in done))
        (worker := first_to_finish(list(running))).finish()
        unfinished.remove(name := running.pop(worker))
        if name not in done:
            say(f"Finished {name}; {len(unfinished - done)} step(s) are left before the report.")


def _open_folder(config: Config, study: Path) -> None:
    if (study / "run.json").exists():
        raise UserError(f"{study}: holds a single run; choose another --out for a study")
    plan = _save_plan(config, study, is_checked=False)
    configs = [inputs.config for inputs in plan.inputs.values()]
    languages = tuple(sorted({code for own in configs for code in own.languages}))
    for size in filter(None, {own.corpus.generated for own in [config, *configs]}):
        root = generated_folder(study, size if size != config.corpus.generated else None)
        with holding(study / "steps" / "plan.lock"):
            demo.write_corpus(size, languages, root)


def _save_plan(config: Config, study: Path, is_checked: bool) -> Plan:
    """Until its corpus has been checked, an arm that has trained keeps the files that it had."""
    with holding(study / "steps" / "plan.lock"):
        plan, history = _plan_and_history(config, study)
        trained = {a.name for a in plan.arms if any(r.folder in history.started for r in a.runs)}
        kept = {name: own for name, own in history.plan.inputs.items() if name in trained}
        (plan if is_checked else plan.replace(inputs=plan.inputs | kept)).save(study)
    return plan


def _announce(config: Config, plan: Plan, steps_left: int, jobs: int) -> None:
    arms = ", ".join(arm.name for arm in plan.arms)
    runs = sum(step.kind == "train" for step in plan.steps)
    say(f"{config.name}: {runs} run(s) of {arms}. {steps_left} step(s) to do, {jobs} at a time.")
    for warning in plan.warnings:
        say(f"warning: {warning}")
