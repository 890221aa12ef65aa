"""Learns how much longer or shorter than English a source's translations usually are."""

import collections
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from parallel_lm.corpus.letters import Letters

LOWEST, HIGHEST = 0.3, 2.5
"""No language lies outside these. A source that does has sides that are not translations."""
FEWEST_PAIRS = 3
_SAMPLED_PAIRS = 512
_SHORTEST_ENGLISH = 10
_STEPS = 50  # Ratios are counted in steps of 2%.


class LengthRatios:
    """For each language, a histogram of the logarithm of its letters over the English letters."""

    def __init__(self) -> None:
        self._counts = collections.Counter[tuple[str, int]]()

    def add(
        self,
        codes: Sequence[str],
        english: Sequence[str | None],
        others: Sequence[str],
        wanted: Collection[str],
    ) -> None:
        """Counts an even sample of one chunk's pairs. Untranslated copies say nothing."""
        pairs = collections.defaultdict(list)
        for code, first, second in zip(codes, english, others, strict=True):
            if first and second and first != second and code in wanted:
                pairs[code].append((first, second))
        for code, found in pairs.items():
            sample = found[:: 1 + len(found) // _SAMPLED_PAIRS]
            source, target = (Letters(side).lengths for side in zip(*sample, strict=True))
            counted = (source >= _SHORTEST_ENGLISH) & (target > 0)
            steps = np.rint(_STEPS * np.log(target[counted] / source[counted])).astype(int)
            self._counts.update((code, step) for step in steps.tolist())

    def rows(self) -> list[tuple[str, int, int]]:
        return [(code, step, count) for (code, step), count in sorted(self._counts.items())]

    def merge(self, rows: Iterable[Sequence]) -> None:
        self._counts.update({(code, step): count for code, step, count in rows})

    def medians(self) -> tuple[tuple[str, float], ...]:
        """The median, since misaligned pairs hardly move it."""
        histograms = collections.defaultdict(list)
        for code, step, count in self.rows():
            histograms[code].append((step, count))
        medians = []
        for code, histogram in histograms.items():
            steps, counts = np.array(histogram).T
            if counts.sum() >= FEWEST_PAIRS:
                ratio = np.exp(steps[np.searchsorted(counts.cumsum(), counts.sum() / 2)] / _STEPS)
                medians.append((code, round(float(np.clip(ratio, LOWEST, HIGHEST)), 2)))
        return tuple(medians)
