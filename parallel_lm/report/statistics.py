"""The paired bootstrap.

A score is carried as a vector of draws: place 0 holds the score itself, and the others its value
in each resample. Means and differences of such vectors are again such vectors, so one resampling
gives the interval of every score and every Δ.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from parallel_lm.evaluation.metrics import score_from_totals
from parallel_lm.evaluation.results import Metric
from parallel_lm.runtime.files import derive_seed

RESAMPLES = 2000
CONFIDENCE = 0.95
_RESAMPLES_AT_ONCE = 200


class Items(NamedTuple):
    """One run's result on one benchmark, in one language or direction."""

    metric: Metric
    ids: Sequence[str]
    statistics: np.ndarray


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: np.ndarray) -> "Estimate":
        tail = (1 - CONFIDENCE) / 2
        return cls(float(draws[0]), *np.nanquantile(draws[1:], [tail, 1 - tail]).tolist())


def draw_scores(results: Sequence[Items], resamples: int = RESAMPLES) -> list[np.ndarray]:
    """The draws of each result of one benchmark. An item is resampled once for all of them:
    its translations are no independent evidence, and neither are a second seed's answers to it."""
    ids = sorted({item for result in results for item in result.ids})
    places = {item: place for place, item in enumerate(ids)}
    edges = np.cumsum([0, *(result.statistics.shape[1] for result in results)])
    table = np.zeros((len(ids), edges[-1]))
    for result, start, stop in zip(results, edges, edges[1:], strict=False):
        np.add.at(table[:, start:stop], [places[item] for item in result.ids], result.statistics)
    # Two benchmarks that ask the same items are then resampled together, and others apart.
    rng = np.random.default_rng(derive_seed(ids))
    totals = [table.sum(axis=0, keepdims=True)]
    for done in range(0, resamples, _RESAMPLES_AT_ONCE):
        picks = rng.integers(len(ids), size=(min(_RESAMPLES_AT_ONCE, resamples - done), len(ids)))
        totals.append(np.array([np.bincount(row, minlength=len(ids)) for row in picks]) @ table)
    per_result = np.split(np.concatenate(totals), edges[1:-1], axis=1)
    with np.errstate(invalid="ignore"):  # A resample can miss all the items of a rare language.
        return [
            score_from_totals(result.metric, columns)
            for result, columns in zip(results, per_result, strict=True)
        ]
