"""A model as `parallel_lm.load_model` returns it."""

import functools
from collections.abc import Sequence

from parallel_lm import languages
from parallel_lm.checkpoints.loading import load_model
from parallel_lm.config.translation import TranslationConfig
from parallel_lm.errors import UserError
from parallel_lm.inference.prompts import start_token
from parallel_lm.inference.scoring import loglikelihoods
from parallel_lm.inference.scoring_rows import Continuation, common_length
from parallel_lm.inference.translate import Translator
from parallel_lm.runtime.files import PathLike


class Model:
    def __init__(self, place: PathLike) -> None:
        self._model = load_model(place)

    @functools.cached_property
    def _translator(self) -> Translator:
        run = self._model.run_config
        return Translator(self._model, run.translation if run else TranslationConfig())

    def translate(self, texts: Sequence[str], source: str, target: str) -> list[str]:
        """The greedy translation of each text. A run is asked with the prompt of its config."""
        source, target = languages.normalize(source), languages.normalize(target)
        if source == target:
            raise UserError(f"source and target are both {source}; name two languages")
        return [output.text for output in self._translator(_texts(texts), source, target)]

    def loglikelihoods(self, context: str, continuations: Sequence[str]) -> list[float]:
        """The natural logarithm of each continuation's probability, when it follows `context`.

        The two are joined as they are, so a continuation usually starts with a space."""
        tokenizer, start = self._model.tokenizer, start_token(self._model.tokenizer)
        # As in lm-evaluation-harness, spaces at the end of the context belong to the continuation.
        given = tokenizer.encode(context.rstrip())
        lead = start or ([] if given else [tokenizer.eos_id])  # Something must come first.
        asked = []
        for text in _texts(continuations):
            tokens = (*lead, *tokenizer.encode(context + text))
            if len(tokens) > self._model.config.context + 1:
                raise UserError(
                    f"{len(tokens):,} tokens are more than the model's context of "
                    f"{self._model.config.context:,}; shorten the text"
                )
            unscored = max(1, common_length([*lead, *given], tokens))
            asked.append(Continuation(tokens, len(tokens) - unscored))
        scored = [continuation for continuation in asked if continuation.scored]
        values = iter(loglikelihoods(self._model, (), scored).tolist() if scored else ())
        return [next(values) if continuation.scored else 0.0 for continuation in asked]


def _texts(texts: Sequence[str]) -> list[str]:
    if isinstance(texts, str):
        raise UserError("expected a list of texts, and got one text; write [text]")
    return list(texts)
