"""The protocols: one class for each way of showing pairs, and the table that lists them."""

from typing import NamedTuple

from parallel_lm.config.mixture import MixtureConfig, Shares
from parallel_lm.mixtures.series import PairRows, Sides, TextRows
from parallel_lm.tokens.store import Pairs, TokenRing


class PairPool(NamedTuple):
    """The pairs of one language that a run draws on."""

    pairs: Pairs
    rows: range
    tags: tuple[int, int]
    """Of English, and of the other language."""
    split_tags: bool


class Standard:
    """Shows each text together with its translation."""

    kind: str | None = "pairs"
    """The kind of stored pairs that it reads."""

    def form_shares(self, shares: Shares, mixture: MixtureConfig) -> dict[str, float]:
        """The share of each form of data, apart from English text."""
        return {"text": shares.non_english, mixture.protocol: shares.parallel}

    def rows(self, pool: PairPool, length: int, seed: int, source: int) -> TextRows | PairRows:
        return PairRows(pool.pairs, pool.rows, pool.tags, length, seed, source)


class Split(Standard):
    """Shows both sides of each pair, but as separate samples."""

    def rows_of_sides(self, rows: range) -> tuple[range, range]:
        """The stored rows that give their English sides, and those that give their other sides."""
        return rows, rows

    def rows(self, pool: PairPool, length: int, seed: int, source: int) -> TextRows:
        english_rows, other_rows = self.rows_of_sides(pool.rows)
        english_tag, other_tag = pool.tags if pool.split_tags else (None, None)
        english = Sides(pool.pairs, "english", english_rows, english_tag)
        other = Sides(pool.pairs, "other", other_rows, other_tag)
        return TextRows(TokenRing([english, other]), length, seed, source)


class Unpaired(Split):
    """Shows one side of each pair, so that no text's translation is in the corpus."""

    def rows_of_sides(self, rows: range) -> tuple[range, range]:
        return rows[: len(rows) // 2], rows[len(rows) // 2 :]


class Discard(Standard):
    """Shows no pairs. The other parts fill their share."""

    kind = None

    def form_shares(self, shares: Shares, mixture: MixtureConfig) -> dict[str, float]:
        return {"text": shares.non_english}


class Synthetic(Standard):
    """Replaces the pairs, and some of the non-English text, with a translator's output."""

    kind = "synthetic"

    def form_shares(self, shares: Shares, mixture: MixtureConfig) -> dict[str, float]:
        real = round(1 - mixture.translated - mixture.code_switched, 12)
        return {
            "text": shares.non_english * real,
            "synthetic": shares.parallel,
            "translated": shares.non_english * mixture.translated,
            "code_switched": shares.non_english * mixture.code_switched,
        }


PROTOCOLS = {
    "standard": Standard(),
    "split": Split(),
    "unpaired": Unpaired(),
    "discard": Discard(),
    "synthetic": Synthetic(),
}
