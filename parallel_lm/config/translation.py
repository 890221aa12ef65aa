"""How a model is asked to translate."""

from typing import Annotated

import pydantic
from pydantic import PositiveInt

from parallel_lm.config.base import Section
from parallel_lm.config.templates import TAGS, checked

OWN = "own"


def _prompt(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError('give one template, in quotes: "{source} = {target}"')
    return checked(value, ("names", TAGS, OWN))


class TranslationConfig(Section):
    prompt: Annotated[str, pydantic.BeforeValidator(_prompt)] = "names"
    """`names` is `English: …` and `German:` on two lines, and `tags` is `<en>…<de>`. It may also
    be a template like those of `mixture.pairs`, or `own` for the first that the run trained on."""
    max_tokens: Annotated[int, pydantic.Field(ge=8)] = 512
    """Longest output. A text of more than half as many tokens is translated in parts."""
    batch: PositiveInt = 256
    """Most sequences that a device generates at once. It changes the speed, not the output."""
