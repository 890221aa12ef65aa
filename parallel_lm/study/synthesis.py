"""The synthesis recipe: baseline to translator to a second token store."""

import itertools

from parallel_lm.checkpoints.loading import load_model
from parallel_lm.checkpoints.run_folder import RunFolder
from parallel_lm.config import Config
from parallel_lm.config.components import (
    PrepareConfig,
    SuiteConfig,
    SyntheticTextConfig,
    TranslatorConfig,
)
from parallel_lm.config.corpus import TokenizerConfig
from parallel_lm.config.evaluation import EvaluationConfig
from parallel_lm.evaluation.suite import evaluate
from parallel_lm.model.sharding import make_layout
from parallel_lm.readers.conversations import read_conversations
from parallel_lm.runtime import cluster
from parallel_lm.runtime.files import Path, PathLike
from parallel_lm.runtime.progress import say, working
from parallel_lm.study.corpus import origin_of, shared_corpus
from parallel_lm.synthesis.posttrain import posttrain
from parallel_lm.synthesis.sft_examples import SftExamples
from parallel_lm.synthesis.streams import Stream
from parallel_lm.synthesis.synthesize import describe, synthesize
from parallel_lm.tokens.prepare import prepare
from parallel_lm.tokens.store import Store
from parallel_lm.tokens.tokenizer import TOKENIZER_FILE
from parallel_lm.training.step import require_shareable


def _is_synthesized(config: Config, store: Store) -> bool:
    return any(store.tokens("synthetic", language) for language in config.languages)


def check_inputs(config: Config, real: Store) -> None:
    """Reads what post-training will, so that a mistake there does not wait for the baseline."""
    if _is_synthesized(config, real):
        return
    require_shareable(config.posttrain.rows, "posttrain.rows", make_layout(config.devices))
    with working("Checking the inputs of post-training"):
        examples = SftExamples(config, real.tokenizer, config.model.context)
        conversations = map(read_conversations, config.posttrain.conversations)
        for _ in itertools.chain(examples.translations(real), *conversations):
            pass
    english = Stream(
        SyntheticTextConfig.of(config), real, "code_switched", config.languages[0], need=1
    )
    if config.mixture.code_switched and english.has_single_sentences():
        say(
            "warning: most English documents are one sentence, so code-switching may run out of "
            "text; join them with synthesis.samples_per_document=4"
        )


def synthetic_corpus(config: Config, real: Store, baseline: PathLike, folder: Path) -> Store:
    """The real corpus together with the synthetic one, unless it already holds synthetic pairs."""
    if _is_synthesized(config, real):
        return real
    translator = RunFolder(folder / "translator")
    posttrain(TranslatorConfig.of(config), baseline, real, translator.path, origin_of(config, real))
    _chrf(config, translator.path, translator)
    sources = synthesize(SyntheticTextConfig.of(config), translator.path, real, folder / "text")
    tokenizer = TokenizerConfig(path=f"{real.folders[0]}/{TOKENIZER_FILE}")
    corpus = config.corpus.replace(sources=sources, tokenizer=tokenizer)
    cluster.on_leader(
        lambda: prepare(PrepareConfig.of(config).replace(corpus=corpus), folder / "corpus")
    )
    return Store(*real.folders, folder / "corpus")


def make_translator(config: Config, base: PathLike, out: PathLike) -> str:
    """Step 1 by itself. Returns its chrF before and after."""
    config, store = shared_corpus(config, Path(out) / "corpus")
    translator = RunFolder(out)
    posttrain(TranslatorConfig.of(config), base, store, out, origin_of(config, store))
    before, after = (_chrf(config, model, translator) for model in (base, translator.path))
    lines = [f"{task}: chrF {before[task]:.2f} before, {after[task]:.2f} after" for task in after]
    return "\n".join(lines) or f"{out}: post-trained; add a translation benchmark to see its chrF"


def make_text(config: Config, translator: PathLike, out: PathLike) -> str:
    """Step 2 by itself. Returns what was written and dropped."""
    config, store = shared_corpus(config, Path(out) / "corpus")
    synthesize(SyntheticTextConfig.of(config), translator, store, out)
    return describe(out)


def _chrf(config: Config, location: PathLike, run: RunFolder) -> dict[str, float]:
    """By benchmark and direction. The results stay in `run`; its base model's are step 0."""
    benchmarks = {n: b for n, b in config.evaluation.benchmarks.items() if b.task == "translation"}
    if not benchmarks:
        return {}
    suite = SuiteConfig.of(config).replace(evaluation=EvaluationConfig(benchmarks=benchmarks))
    model = load_model(location, devices=config.devices)
    folder = run.results_folder(run.config.steps if location == run.path else 0)
    results = evaluate(model, suite, folder)
    return {f"{result.benchmark} {result.direction}": result.score for result in results}
