"""Where text comes from, and how it is cleaned and tokenized."""

import typing
from typing import Annotated, Literal

import pydantic

from parallel_lm import languages
from parallel_lm.config.base import (
    AnyCase,
    CommaSeparated,
    Count,
    Fraction,
    Language,
    Location,
    Paths,
    Section,
)
from parallel_lm.errors import UserError

ROLES = ("text", "score", "skip")
Filter = Literal[
    "score", "length", "junk", "code", "ratio", "copy", "numbers", "language", "benchmark",
    "duplicate",
]  # fmt: skip


def _column(name: str) -> str:
    try:
        return name.lower() if name.lower() in ROLES else languages.normalize(name)
    except UserError:
        raise ValueError(f"{name!r} is neither a language nor one of {', '.join(ROLES)}") from None


class Source(Section):
    files: Paths
    """Files or globs, local or on gs://, or `tfds:NAME` for a prepared TensorFlow dataset."""
    languages: Annotated[tuple[Language, ...], CommaSeparated] = ()
    """One language for documents, two for pairs; taken from the file's name if unset."""
    origin: Annotated[Literal["real", "translated", "code_switched", "synthetic"], AnyCase] = "real"
    """What `synthesize` wrote: `translated` or `code_switched` documents, or `synthetic` pairs."""
    columns: Annotated[
        tuple[Annotated[str, pydantic.AfterValidator(_column)], ...], CommaSeparated
    ] = ()
    """Each column of a tab-separated file: a language, `text`, `score` or `skip`."""
    min_score: float | None = None
    """The lowest alignment score to keep; if unset, 1.04 for CCMatrix, WikiMatrix and CCAligned."""

    @pydantic.field_validator("languages", "columns")
    @classmethod
    def _each_once(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if twice := [name for name in names if name != "skip" and names.count(name) > 1]:
            raise ValueError(f"{twice[0]} is named twice; name it once")
        if names and set(names) <= {"score", "skip"}:
            raise ValueError("no column holds text; name a language")
        return names


class CleaningConfig(Section):
    enabled: bool = True
    """If false, no filter runs and repeats are kept."""
    filters: Annotated[tuple[Annotated[Filter, AnyCase], ...], CommaSeparated] = typing.get_args(
        Filter
    )
    """The filters that run."""

    @property
    def active(self) -> tuple[str, ...]:
        return tuple(f for f in typing.get_args(Filter) if self.enabled and f in self.filters)


class TokenizerConfig(Section):
    path: Location | None = None
    """A `tokenizer.model` to keep, in place of training one."""


class CorpusConfig(Section):
    sources: dict[str, Source] = {}
    """Sources, by a name of your choice."""
    generated: Literal["demo", "smoke"] | None = None
    """A built-in generated corpus and its benchmarks, in place of `sources`."""
    stores: Paths = ()
    """Folders from `prepare` to train on, in place of preparing `sources`."""
    cleaning: CleaningConfig = CleaningConfig()
    tokenizer: TokenizerConfig = TokenizerConfig()
    max_bad_share: Fraction = 0.001
    """The share of a file's records that may be unreadable, and skipped, before the run stops."""
    shard_characters: Annotated[Count, pydantic.Field(ge=10_000, le=256_000_000)] = 32_000_000
    """The most text in one shard. A worker's memory grows with it, and not with the corpus."""
    engine: Annotated[Literal["pool", "beam"], AnyCase] = "pool"
    """What runs the work: processes on this machine, or Apache Beam."""
    workers: pydantic.PositiveInt | None = None
    """The pool's processes; if unset, one for a small corpus and else one per core."""
    beam_options: Paths = ()
    """Beam's own flags, such as `--runner=DataflowRunner`; if unset, its multi-process runner."""
