"""The commands that do one thing. Each runs the same steps as a study, in a folder of its own."""

import tempfile
from typing import TYPE_CHECKING

from parallel_lm import demo
from parallel_lm.checkpoints.run_folder import RunFolder
from parallel_lm.config import Config
from parallel_lm.config.components import (
    PrepareConfig,
    RunConfig,
    SuiteConfig,
    SyntheticTextConfig,
    TranslatorConfig,
)
from parallel_lm.errors import UserError
from parallel_lm.runtime.files import PathLike, absolute
from parallel_lm.runtime.progress import say
from parallel_lm.study.arms import with_generated_corpus
from parallel_lm.study.checks import refuse_new_sources
from parallel_lm.study.initial_model import with_initial_model
from parallel_lm.study.planner import origin_of, translation_suite
from parallel_lm.study.steps import Evaluate, Posttrain, Prepare, Synthesize, Train, has_store
from parallel_lm.tokens.store import Store

if TYPE_CHECKING:
    from parallel_lm.evaluation.results import TaskResult


def write_generated_corpus(config: Config, root: PathLike) -> Config:
    """Returns the config that reads it."""
    if config.corpus.generated:
        demo.write_corpus(config.corpus.generated, config.languages, absolute(root))
    return with_generated_corpus(config, absolute(root))


def open_corpus(config: Config, folder: PathLike) -> tuple[Config, Store]:
    config = write_generated_corpus(with_initial_model(config), f"{folder}/generated")
    (step := Prepare(config=PrepareConfig.of(config), folder=str(folder))).run()
    return config, Store(*step.stores)


def _corpus_on_all_hosts(config: Config, out: PathLike) -> tuple[Config, tuple[str, ...]]:
    """The first host prepares it, and the others then find it done."""
    from parallel_lm.runtime import cluster

    cluster.join()
    folder = absolute(out) / "corpus"
    opened = cluster.on_leader(lambda: open_corpus(config, folder))
    config, store = opened or open_corpus(config, folder)
    return config, tuple(store.folders)


def train(config: Config, out: PathLike) -> None:
    """Its corpus is prepared inside its folder, unless `corpus.stores` names one."""
    from parallel_lm.runtime import cluster

    cluster.join()
    config = with_initial_model(config)
    step = Train(config=RunConfig.of(config), stores=(), folder=str(out))
    step.check_devices()
    if (run := RunFolder(out)).has_trained():
        run.require_same(config)
        refuse_new_sources(config, run.path / "corpus")
    config, stores = _corpus_on_all_hosts(config, out)
    step.replace(stores=stores, origin=origin_of(config, stores)).run()


def evaluate(config: Config, model: str, step: int | None, out: str | None) -> "list[TaskResult]":
    from parallel_lm.evaluation.checks import check_suite
    from parallel_lm.evaluation.suite import not_covered

    with tempfile.TemporaryDirectory() as scratch:
        suite = SuiteConfig.of(config := write_generated_corpus(config, scratch))
        check_suite(suite)
        for _, name, language in not_covered(suite):
            say(f"{name}: has no {language}")
        results = _evaluation(config, suite, model).score(step, out)
        _warn_of_leaks(config, RunFolder(model))
        return results


def _warn_of_leaks(config: Config, run: RunFolder) -> None:
    """Searches those of a run's stores that are still where it found them."""
    from parallel_lm.runtime import cluster
    from parallel_lm.tokens.leaks import leak_warnings

    if cluster.is_leader() and run.exists():
        stores = list(filter(has_store, run.section("corpus").get("stores", ())))
        for warning in leak_warnings(PrepareConfig.of(config), stores):
            say(f"warning: {warning}")


def _evaluation(config: Config, suite: SuiteConfig, model: str) -> Evaluate:
    results = str(RunFolder(model).results)
    return Evaluate(suite=suite, devices=config.devices, model=model, folder=results)


def posttrain(config: Config, base: str, out: str) -> str:
    """Returns the chrF before and after. The results of the base model are kept as step 0."""
    config, stores = _corpus_on_all_hosts(config, out)
    settings, origin = TranslatorConfig.of(config), origin_of(config, stores)
    Posttrain(config=settings, base=base, stores=stores, folder=out, origin=origin).run()
    suite = translation_suite(SuiteConfig.of(config))
    if not suite.evaluation.benchmarks:
        return f"{out}: post-trained; add a translation benchmark to see its chrF"
    before = _evaluation(config, suite, base).score(None, str(RunFolder(out).results_folder(0)))
    after = _evaluation(config, suite, out).score(None, None)
    return "\n".join(
        f"{new.benchmark} {new.direction}: chrF {old.score:.2f} before, {new.score:.2f} after"
        for old, new in zip(before, after, strict=True)
    )


def synthesize(config: Config, out: str) -> str:
    """Returns what was written and dropped."""
    from parallel_lm.synthesis.synthesize import describe

    if not config.synthesis.translator:
        raise UserError("name a translator, with --translator or synthesis.translator")
    config, stores = _corpus_on_all_hosts(config, out)
    Synthesize(config=SyntheticTextConfig.of(config), stores=stores, folder=out).run()
    return describe(out)
