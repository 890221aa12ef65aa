"""The steps of a study. Each is a small frozen object that holds all that it needs.

Running a step again is safe: it checks its finished work and does only what is left. The methods
import their libraries themselves, so that making a plan loads no JAX.
"""

import itertools
import tempfile
from typing import TYPE_CHECKING, Any, ClassVar

from parallel_lm.checkpoints.run_folder import INITIAL_WEIGHTS, RunFolder
from parallel_lm.config.base import Section
from parallel_lm.config.components import (
    DataConfig,
    PrepareConfig,
    RunConfig,
    SuiteConfig,
    SyntheticTextConfig,
    TranslatorConfig,
)
from parallel_lm.config.corpus import MeaningConfig, TokenizerConfig
from parallel_lm.config.model import DeviceConfig
from parallel_lm.config.synthesis import TranslatorChoice
from parallel_lm.errors import UserError, blaming
from parallel_lm.mixtures.weights import real_tasks, require_data
from parallel_lm.runtime.files import Path, fingerprint
from parallel_lm.runtime.progress import say, working
from parallel_lm.tokens.store import MANIFEST_FILE, Store

if TYPE_CHECKING:
    from parallel_lm.evaluation.results import TaskResult


class Step(Section):
    kind: ClassVar[str]
    incidental: ClassVar[dict[str, Any]] = {}
    """The settings that do not change the step's output, as `model_dump` excludes them."""
    uses_devices: ClassVar[bool] = True
    """If not, the first host runs the step alone."""

    name: str = ""
    needs: tuple[str, ...] = ()
    blame: str = ""
    """What a message about a mistake starts with, such as `arm control`."""
    folder: str
    """Where its output goes."""

    def settings(self) -> dict[str, Any]:
        """All that decides the output. An input is named by its folder."""
        labels = dict.fromkeys(Step.model_fields, True)
        return self.model_dump(mode="json", exclude=labels | self.incidental)

    @property
    def identity(self) -> str:
        """Steps with one identity have the same output, so only one of them is run."""
        return fingerprint(self.kind, self.settings())

    def has_output(self) -> bool:
        raise NotImplementedError

    def check_devices(self) -> None:
        """Refuses, before anything is prepared, what this machine's devices cannot run."""

    def check_corpus(self) -> None:
        """Refuses, before anything is trained, what cannot work with the prepared corpus."""

    def run(self) -> object:
        raise NotImplementedError


def has_store(folder: str) -> bool:
    return (Path(folder) / MANIFEST_FILE).exists()


def is_trained(run: RunFolder) -> bool:
    return run.exists() and run.config.steps in run.saved_steps()


def _with_tokenizer(config: PrepareConfig, location: str) -> PrepareConfig:
    from parallel_lm.checkpoints.description import tokenizer_file_of

    tokenizer = TokenizerConfig(path=str(tokenizer_file_of(location)))
    return config.replace(corpus=config.corpus.replace(tokenizer=tokenizer))


class Prepare(Step):
    """Makes a token store, or opens those of `corpus.stores`."""

    kind, uses_devices = "prepare", False
    incidental = {
        "config": {
            "evaluation": True,
            "context": True,  # A store gives the same rows whichever context it was packed for.
            "corpus": {"engine", "workers", "beam_options"},
        },
        "tokenizer_from": True,
        "tokenizer_also_for": True,
        "scores_in": True,
    }

    config: PrepareConfig
    tokenizer_from: str | None = None
    """The store that has the tokenizer which the study's arms share."""
    tokenizer_also_for: tuple["Prepare", ...] = ()
    """Other corpora that will share this one's tokenizer, which is learnt from their text too."""
    scores_in: str | None = None
    """The folder in which the study's corpora share the meaning filter's scores."""

    @property
    def stores(self) -> tuple[str, ...]:
        return self.config.corpus.stores or (self.folder,)

    def has_output(self) -> bool:
        return all(map(has_store, self.stores))

    def run(self) -> None:
        from parallel_lm.tokens.prepare import open_stores, prepare

        config = self.config
        if config.corpus.stores:
            open_stores(config, *self.stores)
        elif not config.corpus.sources:
            raise UserError("the config has no corpus; set corpus.sources or corpus.stores")
        elif kept := self.tokenizer_from or config.corpus.tokenizer.path:
            prepare(_with_tokenizer(config, kept), self.folder, self.scores_in)
        elif self.tokenizer_also_for and not self.has_output():
            with tempfile.TemporaryDirectory() as scratch:
                self._learn_shared_tokenizer(scratch)
                prepare(_with_tokenizer(config, scratch), self.folder, self.scores_in)
        else:
            prepare(config, self.folder, self.scores_in)

    def _learn_shared_tokenizer(self, out: str) -> None:
        from parallel_lm.tokens.prepare import clean, shared_tokenizer

        steps, corpora = (self, *self.tokenizer_also_for), []
        for step in steps:
            with blaming(step.blame):
                corpora.append(clean(step.config, step.folder, self.scores_in))
        languages = sorted({code for step in steps for code in step.config.languages})
        shared_tokenizer(corpora, self.config.vocab_size, languages).save(out)


class Train(Step):
    kind = "train"
    incidental = {
        "config": {"name", "monitor", "translation"},
        **dict.fromkeys(["origin", "branch", "runs_of_arm"], True),
    }

    config: RunConfig
    stores: tuple[str, ...]
    """The real corpus, and then any store of synthetic text."""
    branch: tuple[str, int] | None = None
    """A run with the same first stages, and the step at which they end. Starting from its
    checkpoint gives the same weights as training those stages again."""
    origin: dict[str, Any] = {}
    """The whole config, which the run folder keeps for the record."""
    runs_of_arm: tuple[str, ...] = ()
    """The arm's seeds that have started, all of which must have had this corpus."""

    @property
    def branched_config(self) -> RunConfig:
        if not self.branch:
            return self.config
        train = self.config.train.replace(branch_from=self.branch[0], branch_step=self.branch[1])
        return self.config.replace(train=train)

    def has_output(self) -> bool:
        return is_trained(RunFolder(self.folder))

    def tokens_left(self) -> int:
        start = self.branched_config.train.branch_step or 0
        done = max(RunFolder(self.folder).saved_steps(), default=start)
        return max(0, self.config.steps - done) * self.config.tokens_per_step

    def check_devices(self) -> None:
        from parallel_lm.model.sharding import make_layout
        from parallel_lm.training.step import abstract_batch, abstract_state

        layout = make_layout(self.config.devices)
        abstract_batch(self.config, layout)
        abstract_state(self.config, layout)

    def check_corpus(self) -> None:
        from parallel_lm.training.pretrain import require_trainable

        config, run = self.config, RunFolder(self.folder)
        store = Store(*itertools.takewhile(has_store, self.stores))
        require_trainable(config, store, run)
        is_whole = len(store.folders) == len(self.stores)
        started = [own for own in (run, *map(RunFolder, self.runs_of_arm)) if own.saved_steps()]
        if is_whole and any(own.record["data"]["corpus"] != store.fingerprint for own in started):
            raise UserError("has trained on other corpus.stores; change them back, or rename it")
        data = DataConfig.of(config)
        if tasks := real_tasks(data):
            require_data(tasks, data, store)
        elif is_whole and not run.has_trained():
            from parallel_lm.mixtures.registry import freeze

            require_data(freeze(data, store).tasks, data, store)

    def run(self) -> None:
        from parallel_lm.training.pretrain import pretrain

        pretrain(self.branched_config, Store(*self.stores), self.folder, self.origin)


class Evaluate(Step):
    """Scores a model. Each checkpoint's results go to a folder named after its step."""

    kind = "evaluate"
    incidental = {"stores": True, "context": True}

    suite: SuiteConfig
    devices: DeviceConfig
    model: str
    checkpoints: tuple[int, ...] = ()
    """The newest if empty."""
    stores: tuple[str, ...] = ()
    context: int = 0
    """With `stores`, it tells before training whether the prompts will fit."""

    def has_output(self) -> bool:
        steps = self.checkpoints or RunFolder(self.model).saved_steps()
        return bool(steps) and any((Path(self.folder) / str(steps[-1])).glob("*.json"))

    def check_corpus(self) -> None:
        from parallel_lm.evaluation.checks import check_room

        if self.stores:
            check_room(self.suite, Store(*self.stores).tokenizer, self.context)

    def run(self) -> None:
        saved = RunFolder(self.model).saved_steps()
        # A branched run has no checkpoints of its parent's milestones.
        for step in [step for step in self.checkpoints or saved[-1:] if step in saved]:
            self.score(step, f"{self.folder}/{step}")

    def score(self, step: int | None, out: str | None) -> "list[TaskResult]":
        """Without `out`, a run keeps the results, and those of another model are not kept."""
        from parallel_lm.checkpoints.loading import load_model
        from parallel_lm.evaluation.suite import evaluate

        model = load_model(self.model, step=step, devices=self.devices)
        if out is None and model.step is not None:
            out = f"{self.folder}/{model.step}"
        if out is None:
            say("Results are not kept; with --out DIR they are, and a stopped suite resumes.")
        return evaluate(model, self.suite, out)


class EvaluateStart(Evaluate):
    """Scores the untouched model of `train.init`. Its results are those of step 0."""

    incidental = Evaluate.incidental | {"config": {"name", "monitor"}, "continued_by": True}

    config: RunConfig
    """That of an arm which continues the model, so that both are asked alike."""
    continued_by: tuple[str, ...] = ()
    """The runs that have started from this model, which must not have changed since."""

    def run(self) -> None:
        from parallel_lm.evaluation.suite import evaluate
        from parallel_lm.training.start import load_initial_model

        model = load_initial_model(self.config)
        for run in map(RunFolder, self.continued_by):
            if run.record["data"].get(INITIAL_WEIGHTS, model.fingerprint) != model.fingerprint:
                raise UserError(
                    f"{self.model}: its weights have changed since {run.path} started from them; "
                    "put the earlier ones back, or choose another --out"
                )
        evaluate(model, self.suite, f"{self.folder}/0")


class Posttrain(Step):
    kind = "posttrain"
    incidental = {"config": {"name", "monitor"}, "origin": True}

    config: TranslatorConfig
    base: str
    stores: tuple[str, ...]
    origin: dict[str, Any] = {}

    def has_output(self) -> bool:
        return is_trained(RunFolder(self.folder))

    def check_devices(self) -> None:
        from parallel_lm.model.sharding import make_layout
        from parallel_lm.training.step import require_shareable

        rows = self.config.posttrain.rows
        require_shareable(rows, "posttrain.rows", make_layout(self.config.devices))

    def check_corpus(self) -> None:
        from parallel_lm.readers.conversations import read_conversations
        from parallel_lm.synthesis.sft_examples import SftExamples

        if self.has_output():
            return
        with working("Checking the inputs of post-training"):
            store = Store(*self.stores)
            examples = SftExamples(self.config, store.tokenizer, self.config.context)
            conversations = map(read_conversations, self.config.posttrain.conversations)
            for _ in itertools.chain(examples.translations(store), *conversations):
                pass

    def run(self) -> None:
        from parallel_lm.synthesis.posttrain import posttrain

        posttrain(self.config, self.base, Store(*self.stores), self.folder, self.origin)


class Synthesize(Step):
    """Writes synthetic text, and then makes a token store of it if `store` is given."""

    kind = "synthesize"
    incidental = {
        "store": True,
        "config": {"synthesis": {"self_check": True, "translator": TranslatorChoice.incidental}},
    }

    config: SyntheticTextConfig
    translator: str | None = None
    """The folder of the study's own translator, unless the config names another."""
    stores: tuple[str, ...]
    store: Prepare | None = None
    """Its sources are replaced by the text that is written."""

    def has_output(self) -> bool:
        return bool(self.store and self.store.has_output())

    def check_corpus(self) -> None:
        from parallel_lm.synthesis.streams import Stream
        from parallel_lm.synthesis.synthesize import check_tools

        if self.has_output():
            return
        check_tools(config := self.config)
        if not config.mixture.code_switched:
            return
        english = Stream(config, Store(*self.stores), "code_switched", config.languages[0], need=1)
        if english.has_single_sentences():
            say(
                "warning: most English documents are one sentence, so code-switching may run out "
                "of text; join them with synthesis.samples_per_document=4"
            )

    def run(self) -> None:
        from parallel_lm.runtime import cluster
        from parallel_lm.synthesis.synthesize import synthesize

        sources = synthesize(self.config, self.translator, Store(*self.stores), self.folder)
        if self.store:
            corpus = self.store.config.corpus
            cleaning = corpus.cleaning.replace(meaning=MeaningConfig())  # That has been judged.
            corpus = corpus.replace(sources=sources, stores=(), cleaning=cleaning)
            cluster.on_leader(
                self.store.replace(config=self.store.config.replace(corpus=corpus)).run
            )


class Report(Step):
    kind, uses_devices = "report", False
    incidental = {"corpora": True}

    comparisons: tuple[tuple[str, str], ...]
    evaluations: tuple[str, ...]
    """The ids of the steps that give its results."""
    corpora: tuple[Prepare, ...]
    """The report warns if one of these may overlap the benchmarks."""

    def has_output(self) -> bool:
        return (Path(self.folder) / "report.json").exists()

    def run(self) -> str:
        from parallel_lm.report import write_report
        from parallel_lm.tokens.leaks import leak_warnings
        from parallel_lm.tokens.provenance import overlap_warnings

        warnings = [
            warning
            for step in self.corpora
            for find in (overlap_warnings, leak_warnings)
            for warning in find(step.config, step.stores)
        ]
        return write_report([self.folder], self.folder, warnings)
