"""Intervals that cover both the choice of seeds and the choice of test items.

Every seed answers the same items. As in the model of Obuchowski and Rockette (1995), the variance
of a mean over n seeds is then s²/n + c, where s² is the variance between the seeds' scores and c
is the covariance of two seeds' scores over resampled items. The first term has few degrees of
freedom and the second has many, so each gets its own quantile, and the two margins are added in
squares (the MOVER method; Donner and Zou 2012). docs/report.md gives the measured coverage.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

CONFIDENCE = 0.95
MOST_SEEDS = 100
_POWER = 0.8


class Interval(NamedTuple):
    low: float
    high: float


class Estimate(NamedTuple):
    value: float
    items: Interval
    """The percentile interval over the items alone."""
    items_variance: float
    """The variance of `value` over resampled items."""
    covariance: float
    """The part of that which all seeds share, and which more seeds cannot reduce."""
    seed_variance: float
    """s²/n: the variance of `value`, judged by how much the seeds differ."""
    seeds: int
    degrees: float
    """The degrees of freedom of `seed_variance`; 0 if there is no second seed to judge by."""

    @classmethod
    def of_mean(cls, draws: np.ndarray) -> "Estimate":
        """`draws` has a row for each seed: an arm's scores, or a matched comparison's Δs."""
        return cls._of_sum([draws])

    @classmethod
    def of_unmatched(cls, first: np.ndarray, second: np.ndarray) -> "Estimate":
        """The Δ of two arms whose seeds do not pair up."""
        return cls._of_sum([first, -second])

    @classmethod
    def _of_sum(cls, arms: list[np.ndarray]) -> "Estimate":
        usable = np.isfinite(np.concatenate(arms)).all(axis=0)
        arms = [draws[:, usable] for draws in arms]
        total, tail = np.sum([draws.mean(axis=0) for draws in arms], axis=0), (1 - CONFIDENCE) / 2
        value, resamples = float(total[0]), total[1:] if len(total) > 1 else total
        items = Interval(*np.quantile(resamples, [tail, 1 - tail]).tolist())
        variance, seeds = float(resamples.var()), min(map(len, arms))
        if seeds < 2:
            return cls(value, items, variance, variance, 0, seeds, 0)
        between = np.array([draws[:, 0].var(ddof=1) / len(draws) for draws in arms])
        # The item noise that each seed has to itself is already in the spread between seeds.
        own = sum((draws - draws[:, :1]).var(axis=0, ddof=1).mean() / len(draws) for draws in arms)
        degrees = seeds - 1.0
        if seeds > 2 and between.any():  # Welch's formula, which is too bold for two seeds.
            shares = between / between.sum()
            degrees = float(1 / np.sum(shares**2 / [len(draws) - 1 for draws in arms]))
        covariance = max(0.0, variance - float(own))
        return cls(value, items, variance, covariance, float(between.sum()), seeds, degrees)

    def interval(self, comparisons: int = 1) -> Interval:
        """The 95% interval, or one that holds for so many comparisons at once (Bonferroni).
        It is never narrower than the items alone make it, even if the seeds happen to agree."""
        items = self.items_interval(comparisons)
        if not self.degrees:
            return items
        margin = self._margin(self.seed_variance, self.degrees, comparisons)
        beyond = margin**2 - _normal(comparisons) ** 2 * self.items_variance
        if beyond <= 0:
            return items
        below, above = (math.sqrt((end - self.value) ** 2 + beyond) for end in items)
        return Interval(self.value - below, self.value + above)

    def items_interval(self, comparisons: int = 1) -> Interval:
        stretch = _normal(comparisons) / _normal(1) - 1
        return Interval(*(end + stretch * (end - self.value) for end in self.items))

    def seeds_needed(self, comparisons: int) -> int | None:
        """How many seeds in all would tell a Δ of this size from zero four times in five.
        None if more than `MOST_SEEDS` would be needed."""
        per_seed = self.seeds * max(self.seed_variance, self.items_variance - self.covariance)
        for seeds in range(self.seeds + 1, MOST_SEEDS + 1):
            degrees = self.degrees * (seeds - 1) / (self.seeds - 1)
            margin = self._margin(per_seed / seeds, degrees, comparisons)
            if abs(self.value) > margin + ndtri(_POWER) * math.sqrt(per_seed / seeds):
                return seeds
        return None

    def needs_more_items(self, comparisons: int) -> bool:
        """Whether no number of seeds could tell a Δ of this size from zero on these items."""
        return abs(self.value) <= _normal(comparisons) * math.sqrt(self.covariance)

    def _margin(self, seed_variance: float, degrees: float, comparisons: int) -> float:
        student = stdtrit(degrees, _quantile(comparisons))
        return math.sqrt(student**2 * seed_variance + _normal(comparisons) ** 2 * self.covariance)


def _quantile(comparisons: int) -> float:
    return 1 - (1 - CONFIDENCE) / 2 / comparisons


def _normal(comparisons: int) -> float:
    return float(ndtri(_quantile(comparisons)))
