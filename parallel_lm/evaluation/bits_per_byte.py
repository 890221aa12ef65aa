"""How well a model compresses held-out text, in a unit that no tokenizer affects."""

import math
from collections.abc import Iterator

import numpy as np

from parallel_lm.checkpoints.loaded import LoadedModel
from parallel_lm.evaluation.results import TaskResult
from parallel_lm.inference.scoring import loglikelihoods
from parallel_lm.inference.scoring_rows import Continuation
from parallel_lm.readers.suite import BenchmarkTask
from parallel_lm.runtime.progress import progress


def score_text(model: LoadedModel, task: BenchmarkTask) -> TaskResult:
    tokenizer = model.tokenizer
    start = tokenizer.eos_id if tokenizer.bos_id is None else tokenizer.bos_id
    owners, windows = [], []
    for index, item in enumerate(task.items):
        for window in _windows((start, *tokenizer.encode(item.context)), model.config.context):
            owners.append(index)
            windows.append(window)
    with progress(task.label, len(windows)) as advance:
        nats = np.bincount(owners, -loglikelihoods(model, [], windows, advance), len(task.items))
    return TaskResult(
        benchmark=task.name,
        group="bits_per_byte",
        language=task.language,
        metric="bits_per_byte",
        shots=0,
        item_ids=[item.id for item in task.items],
        statistics=[
            [total / math.log(2), len(item.context.encode())]
            for total, item in zip(nats, task.items, strict=True)
        ],
    )


def _windows(tokens: tuple[int, ...], context: int) -> Iterator[Continuation]:
    """Scores each token once. A document's last window reaches back to fill the context."""
    for first in range(1, len(tokens), context):
        end = min(first + context, len(tokens))
        yield Continuation(tokens[max(0, end - context - 1) : end], end - first)
