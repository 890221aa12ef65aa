"""chrF, with the two controls that tell translating from merely writing."""

from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics import CHRF

from parallel_lm.checkpoints.loaded import LoadedModel
from parallel_lm.config.translation import TranslationConfig
from parallel_lm.corpus.identify import can_identify, identify
from parallel_lm.evaluation.results import TaskResult, TranslationSample
from parallel_lm.inference.prompts import Shots
from parallel_lm.inference.translate import Translator
from parallel_lm.languages import ENGLISH
from parallel_lm.mixtures.order import shuffled
from parallel_lm.runtime.progress import progress

_SAMPLES = 5


def score_translation(
    model: LoadedModel,
    benchmark: str,
    source: str,
    target: str,
    item_ids: Sequence[str],
    sources: Sequence[str],
    references: Sequence[str],
    shots: Shots,
    settings: TranslationConfig,
) -> TaskResult:
    with progress(f"{benchmark} {source}-{target}", len(sources)) as advance:
        translations = Translator(model, settings)(sources, source, target, shots, advance)
    outputs = [translation.text for translation in translations]
    chrf = CHRF()
    # sacrebleu's own significance tests resample these same per-item counts.
    statistics = chrf._extract_corpus_statistics(outputs, [references])
    others = [*(model.run_config.languages if model.run_config else ()), ENGLISH]
    shown = np.unique(np.linspace(0, len(outputs) - 1, _SAMPLES, dtype=int))
    return TaskResult(
        benchmark=benchmark,
        group="translation",
        language=target if source == ENGLISH else source,
        direction=f"{source}-{target}",
        metric="chrf",
        shots=len(shots),
        item_ids=list(item_ids),
        statistics=statistics,
        shortened_prompts=sum(translation.lost_shots for translation in translations),
        floor=chrf.corpus_score(outputs, [deranged(references)]).score,
        wrong_language=wrong_language_share(outputs, target, [source, *others]),
        signature=f"chrF2|{chrf.get_signature()}",
        samples=[
            TranslationSample(source=sources[i], reference=references[i], output=outputs[i])
            for i in shown
        ],
    )


def deranged(texts: Sequence[str]) -> list[str]:
    """One fixed shuffle that leaves no text in its place."""
    cycle = [shuffled(position, len(texts), seed=0) for position in range(len(texts))]
    following = dict(zip(cycle, cycle[1:] + cycle[:1], strict=True))
    return [texts[following[index]] for index in range(len(texts))]


def wrong_language_share(
    outputs: Sequence[str], target: str, others: Sequence[str]
) -> float | None:
    """An output with no letters is in no language, so it is not in the right one."""
    if not can_identify(target):
        return None
    written = [output for output in outputs if any(map(str.isalpha, output))]
    return 1 - identify(written, sorted({target, *others})).count(target) / len(outputs)
