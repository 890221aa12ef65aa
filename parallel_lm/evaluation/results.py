"""One benchmark's result in one language, item by item, as it is stored and resampled."""

from typing import Literal

import numpy as np
import pydantic

from parallel_lm.runtime.files import Path, PathLike, read_versioned, write_versioned

_FORMAT, _VERSION = "task result", 1
_CHRF_BETA = 2

Group = Literal["monolingual", "cross_lingual", "translation", "bits_per_byte"]
Metric = Literal["acc", "acc_norm", "chrf", "bits_per_byte"]


class TranslationSample(pydantic.BaseModel):
    source: str
    reference: str
    output: str


class TaskResult(pydantic.BaseModel):
    benchmark: str
    """With `group`, names a column of the report."""
    group: Group
    language: str
    """For translation and cross-lingual tasks, the non-English one."""
    direction: str = ""
    """Such as `en-de`: source and target, or the language of the context and of the choices."""
    metric: Metric
    shots: int
    item_ids: list[str]
    """An item has the same id in every language and direction."""
    statistics: list[list[float]]
    """Per item, numbers whose sums give the score: (right, 1), (bits, bytes), or sacrebleu's
    (output, reference, matching) n-gram counts for each order."""
    fingerprint: str = ""
    """Of the model, items and settings, so that an outdated result is never reused."""
    chance: float | None = None
    """Percent accuracy of a blind guess."""
    shortened_prompts: int = 0
    """Items whose prompt lost shots to fit the context."""
    loglikelihoods: list[list[float]] = pydantic.Field(default=[], exclude=True)
    """Per item, of each choice. Not stored."""
    floor: float | None = None
    """chrF of the same outputs against shuffled references."""
    wrong_language: float | None = None
    """Share of the outputs, from 0 to 1, that are not in the target language."""
    signature: str | None = None
    samples: list[TranslationSample] = []

    @property
    def score(self) -> float:
        return float(score_from_totals(self.metric, np.sum(self.statistics, axis=0)))

    @property
    def file_name(self) -> str:
        return result_file(self.group, self.benchmark, self.direction or self.language)

    def save(self, folder: PathLike) -> None:
        write_versioned(Path(folder) / self.file_name, _FORMAT, _VERSION, self.model_dump())

    @classmethod
    def load(cls, path: PathLike) -> "TaskResult":
        return cls.model_validate(read_versioned(path, _FORMAT, _VERSION))


def result_file(group: Group, benchmark: str, language_or_direction: str) -> str:
    return f"{group}.{benchmark}.{language_or_direction}.json"


def score_from_totals(metric: Metric, totals: np.ndarray) -> np.ndarray:
    """Scores from summed statistics on the last axis; other axes may count resamples."""
    if metric != "chrf":
        return totals[..., 0] / totals[..., 1] * (1 if metric == "bits_per_byte" else 100)
    # sacrebleu's formula, on arrays: a bootstrap needs it thousands of times.
    output, reference, matching = (totals[..., start::3] for start in range(3))
    counted = (output > 0) & (reference > 0)
    orders = np.maximum(counted.sum(axis=-1), 1)
    precision = (counted * matching / np.maximum(output, 1)).sum(axis=-1) / orders
    recall = (counted * matching / np.maximum(reference, 1)).sum(axis=-1) / orders
    weighted = np.maximum(_CHRF_BETA**2 * precision + recall, np.finfo(float).tiny)
    return 100 * (1 + _CHRF_BETA**2) * precision * recall / weighted
