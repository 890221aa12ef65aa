"""The synthesis recipe: post-training a translator, and what it writes."""

from typing import Annotated

import pydantic
from pydantic import PositiveFloat, PositiveInt

from parallel_lm.config.base import Count, Fraction, Paths, Section


class PosttrainConfig(Section):
    pairs: Count = 100_000
    """Pairs drawn from the corpus, over all languages. Each is taught in both directions."""
    aligned: Paths | None = None
    """More pairs, written like a benchmark's `data`. If unset, the translation benchmarks'
    `shots_from`, which is FLORES dev at paper scale; `[]` for none."""
    conversations: Paths = ()
    """Conversations in OpenHermes's layout: files, globs or `hub:OWNER/NAME:SPLIT`."""
    epochs: Annotated[float, pydantic.Field(gt=0, le=1000)] = 1.0
    """Passes over all of these."""
    rows: PositiveInt = 256
    """Packed rows in a batch."""
    learning_rate: PositiveFloat = 2e-5
    """Peak rate. The optimiser is otherwise that of `train.optimizer`."""
    warmup: Fraction = 0.03
    """The part of the steps that warms up."""


class SynthesisConfig(Section):
    volume: Annotated[float, pydantic.Field(gt=0, le=1)] = 1.0
    """Fraction of the required synthetic tokens to generate. With less, the text repeats more."""
    samples_per_document: Annotated[int, pydantic.Field(ge=1, le=1000)] = 1
    """English samples joined into one document, for a corpus of single sentences."""
    switch_probability: Annotated[float, pydantic.Field(ge=0.05, le=0.95)] = 0.5
    """The chance that a sentence of a code-switched document is translated."""
    shard_tokens: Annotated[Count, pydantic.Field(le=10**8)] = 4_000_000
    """About the most tokens in one output file, which is also what a kill can lose."""
