"""Fills in the settings that follow from `train.init`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from parallel_lm.config import Config
from parallel_lm.config.model import ModelConfig
from parallel_lm.config.templates import NAMES, TAGS
from parallel_lm.errors import UserError, blaming
from parallel_lm.tokens.templates import usable

if TYPE_CHECKING:
    from parallel_lm.checkpoints.description import Description

Describe = Callable[[str, int], "Description"]
_NOT_IN_THE_WEIGHTS = {"context", "init_std"}


def describe_model(location: str, context: int) -> "Description":
    from parallel_lm.checkpoints import description  # Most configs need no released tokenizer.

    return description.describe_model(location, context)


def with_initial_model(config: Config, describe: Describe = describe_model) -> Config:
    """Takes the shape and the tokenizer from `train.init`. Inherited settings give way to them,
    and one that the user set is refused if it contradicts them."""
    if not (init := config.train.init):
        return config
    with blaming("train.init"):
        shape, tokenizer = describe(init, config.context)
    _require_same_shape(config.model, shape, init)
    own = config.corpus.tokenizer
    config = config.replace(
        model=shape.replace(context=config.context).stating(config.model.model_fields_set),
        corpus=config.corpus.replace(tokenizer=own.replace(path=own.path or init)),
    )
    return config if usable(TAGS, tokenizer) == TAGS else _without_tags(config)


def _require_same_shape(stated: ModelConfig, weights: ModelConfig, init: str) -> None:
    # These two follow from other keys if they are unset, and may also be spelt out.
    derived = {"kv_heads": "groups", "head_dim": "head_size"}
    for name in sorted(stated.model_fields_set - _NOT_IN_THE_WEIGHTS):
        ours, read = getattr(stated, name), derived.get(name, name)
        if getattr(weights.replace(**{name: ours}), read) != (theirs := getattr(weights, read)):
            raise UserError(
                f"model.{name}={ours} contradicts train.init, since {init} has {theirs}; "
                f"leave model.{name} out"
            )


def _without_tags(config: Config) -> Config:
    """A released tokenizer has no language tags, so the languages' names take their place."""
    mixture, translation = config.mixture, config.translation
    if mixture.split_tags and "split_tags" in mixture.model_fields_set:
        raise UserError(
            f"mixture.split_tags: the tokenizer of {config.train.init} has no language tags; "
            "leave that key out"
        )
    if translation.prompt == TAGS:
        translation = translation.replace(prompt="names")
    worded = tuple(NAMES if template == TAGS else template for template in mixture.pairs.templates)
    pairs = mixture.pairs.replace(template=worded if worded[1:] else worded[0])
    mixture = mixture.replace(split_tags=False, pairs=pairs)
    return config.replace(mixture=mixture, translation=translation)
