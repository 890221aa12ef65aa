"""How many bits the right source saves on a reference, compared with another item's source.

It needs no generation, and it rises as soon as a model begins to use its source.
"""

import math
from collections.abc import Sequence

from parallel_lm.checkpoints.loaded import LoadedModel
from parallel_lm.inference.prompts import Prompts, Shots, start_token
from parallel_lm.inference.scoring import loglikelihoods
from parallel_lm.inference.scoring_rows import Continuation


def source_gain_statistics(
    model: LoadedModel,
    prompts: Prompts,
    shots: Shots,
    sources: Sequence[str],
    wrong_sources: Sequence[str],
    references: Sequence[str],
) -> list[list[float]]:
    """For each item, the bits that were saved and the bytes of the reference that was scored."""
    continuations, sizes = [], []
    for texts in zip(sources, wrong_sources, references, strict=True):
        both, size = _fitted(model, prompts, shots, *(text.strip() for text in texts))
        continuations += both
        sizes.append(size)
    right, wrong = loglikelihoods(model, [], continuations).reshape(-1, 2).T
    return [[nats / math.log(2), size] for nats, size in zip(right - wrong, sizes, strict=True)]


def _fitted(
    model: LoadedModel, prompts: Prompts, shots: Shots, source: str, wrong: str, reference: str
) -> tuple[list[Continuation], int]:
    """The reference after each of the two sources, and its size in bytes. If either is too long
    for the context, both lose whole shots, and after that the texts lose their ends."""
    start, room = start_token(model.tokenizer), model.config.context + 1
    while True:
        answer = prompts.answer(reference)[:-1]  # The end token says nothing about the source.
        both = [(*start, *prompts.question(text, shots), *answer) for text in (source, wrong)]
        if shots and max(map(len, both)) > room:
            shots = shots[:-1]
        elif len(both[0]) > room and max(len(source), len(reference)) > 1:
            source, reference = _shortened(source), _shortened(reference)
        elif len(both[1]) > room and wrong:
            wrong = wrong[: len(wrong) * 3 // 4]
        else:
            return [Continuation(tokens, len(answer)) for tokens in both], len(reference.encode())


def _shortened(text: str) -> str:
    return text[: max(1, len(text) * 3 // 4)]
