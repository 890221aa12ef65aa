"""What `eval` does: from its arguments to results. Inputs are read before the model is."""

import json
import pathlib
import tempfile
from collections.abc import Callable, Iterable
from typing import Any

import pydantic

from parallel_lm import cluster
from parallel_lm.checkpoints.loading import load_model
from parallel_lm.checkpoints.run_folder import RunFolder
from parallel_lm.config import Config, load_config
from parallel_lm.config.evaluation import Benchmark
from parallel_lm.config.loading import changed
from parallel_lm.errors import UserError
from parallel_lm.evaluation.checks import check_references, check_suite
from parallel_lm.evaluation.results import TaskResult
from parallel_lm.evaluation.suite import evaluate, not_covered, score_task
from parallel_lm.files import PathLike, is_remote, write_whole
from parallel_lm.languages import ENGLISH
from parallel_lm.progress import say
from parallel_lm.readers.suite import Task, benchmark_tasks


def score_suite(
    location: str,
    step: int | None,
    suite: str,
    overrides: Iterable[str],
    out: PathLike | None,
    materialize: Callable[[Config, PathLike], Config],
) -> list[TaskResult]:
    """`materialize` writes out the benchmarks of a generated corpus."""
    run = RunFolder(location)
    with tempfile.TemporaryDirectory() as scratch:
        config = materialize(_with_defaults_of(run, load_config(suite, overrides)), scratch)
        check_suite(config)
        for _, name, language in not_covered(config):
            say(f"{name}: has no {language}")
        model = load_model(location, step=step, devices=config.devices)
        if out is None and model.step is not None:
            out = run.results_folder(model.step)
        if out is None:
            say("Results are not kept; with --out DIR they are, and a stopped suite resumes.")
        return evaluate(model, config, out)


def score_file(
    location: str,
    step: int | None,
    flags: dict[str, Any],
    overrides: Iterable[str],
    samples: PathLike | None,
) -> list[TaskResult]:
    benchmark = _benchmark(flags)
    overrides = list(overrides)
    for override in overrides:
        if not override.startswith(("devices", "translation")):
            raise UserError(f"{override}: with --task, only devices.* and translation.* apply")
    config = _with_defaults_of(RunFolder(location), load_config("paper_benchmarks", overrides))
    tasks = list(benchmark_tasks(benchmark.task, benchmark, benchmark.languages))
    for task in tasks:
        check_references(task)
    if samples:
        _check_samples(samples, benchmark)
    model = load_model(location, step=step, devices=config.devices)
    results = [score_task(model, task, config.translation) for task in tasks]
    if samples:
        cluster.on_leader(lambda: write_whole(samples, _sample_lines(tasks[0], results[0])))
    return results


def _with_defaults_of(run: RunFolder, config: Config) -> Config:
    """A run is asked in its own languages and with its own prompt, unless the config says."""
    if not run.exists():
        return config
    chosen = config.translation.model_dump(exclude_unset=True)
    languages = config.languages if "languages" in config.model_fields_set else run.config.languages
    translation = run.config.translation.model_dump() | chosen
    return changed(config, {"languages": languages, "translation": translation})


def _benchmark(flags: dict[str, Any]) -> Benchmark:
    try:
        benchmark = Benchmark.model_validate({"languages": ENGLISH} | flags)
    except pydantic.ValidationError as errors:
        error = errors.errors()[0]
        field = str(error["loc"][0]) if error["loc"] else "task"
        flag = {"languages": "lang"}.get(field, field).replace("_", "-")
        raise UserError(f"--{flag}: {error['msg'].removeprefix('Value error, ')}") from None
    if len(benchmark.languages) != 1:
        raise UserError("--lang takes one language; score several with --suite")
    if benchmark.task == "translation" and benchmark.languages == (ENGLISH,):
        raise UserError("translation is to and from English; name the other language with --lang")
    if benchmark.shots_from and not benchmark.shots:
        raise UserError("--shots-from gives a pool; say how many to take with --shots N")
    return benchmark


def _check_samples(samples: PathLike, benchmark: Benchmark) -> None:
    if benchmark.reported_group != "monolingual":
        raise UserError(f"{benchmark.task} has no choices to list; drop --samples")
    if not is_remote(samples) and not _may_replace(pathlib.Path(samples)):
        raise UserError(f"{samples}: is there already, and holds no samples; choose another name")


def _may_replace(path: pathlib.Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return not (path.is_symlink() or path.exists())
    with path.open("rb") as file:
        first = file.readline(2**16)
    return not first or b'"loglikelihoods"' in first


def _sample_lines(task: Task, result: TaskResult) -> str:
    rows = zip(task.items, result.loglikelihoods, result.statistics, strict=True)
    return "".join(
        json.dumps({"id": item.id, "loglikelihoods": values, "gold": item.gold, "right": right > 0})
        + "\n"
        for item, values, (right, _) in rows
    )
