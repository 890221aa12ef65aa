"""What can be known to be wrong with a suite before there is a model to score."""

from parallel_lm import languages
from parallel_lm.config.components import SuiteConfig
from parallel_lm.corpus.identify import can_identify, identify
from parallel_lm.errors import UserError
from parallel_lm.evaluation.questions import require_room
from parallel_lm.inference.prompts import Prompts
from parallel_lm.readers.suite import BenchmarkTask, suite_tasks
from parallel_lm.runtime.progress import say, working
from parallel_lm.tokens.tokenizer import Tokenizer

_REFERENCES_TO_JUDGE = 100


def check_suite(config: SuiteConfig) -> None:
    """Reads every file, so that a bad one stops the work before it starts."""
    if not config.evaluation.benchmarks:
        raise UserError("the config has no benchmarks; add some under evaluation.benchmarks")
    task = None
    with working("Checking the benchmarks"):
        for task in suite_tasks(config):
            check_references(task)
    if task is None:
        raise UserError(
            f"no benchmark covers {', '.join(config.languages)}; change the benchmarks' `languages`"
        )


def check_references(task: BenchmarkTask) -> None:
    """Swapped or copied files would score without complaint."""
    if task.benchmark.task != "translation" or not all(
        map(can_identify, (task.source, task.target))
    ):
        return
    references = [item.choices[0] for item in task.items[:_REFERENCES_TO_JUDGE]]
    if 2 * identify(references, [task.target, task.source]).count(task.source) > len(references):
        say(
            f"warning: {task.label}: the references look {languages.name(task.source)}, "
            f"not {languages.name(task.target)}; "
            f"check {task.benchmark.references or task.benchmark.data}"
        )


def check_room(config: SuiteConfig, tokenizer: Tokenizer, context: int) -> None:
    """Refuses a benchmark that a model with this context, yet to be trained, could not be asked."""
    for task in suite_tasks(config):
        if task.benchmark.task == "translation":
            prompts = Prompts(tokenizer, config.translation.prompt, task.source, task.target)
            prompts.longest_source(context, config.translation.max_tokens)
        elif task.benchmark.task != "bits_per_byte":
            require_room(task, tokenizer, context)
