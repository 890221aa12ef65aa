"""Which language is translated into which."""

import itertools
import re
from collections.abc import Sequence
from typing import Annotated, Any

import pydantic

from parallel_lm.errors import UserError
from parallel_lm.languages import ENGLISH, normalize

KEYWORDS = ("both", "from_english", "to_english", "all")
_ARROW = re.compile(r"\s*(?::|->|>|→)\s*")


def _direction(written: str) -> str:
    if len(codes := _ARROW.split(written.strip())) != 2:
        raise ValueError(f"{written!r} is not a direction; write it like de:fr")
    try:
        source, target = map(normalize, codes)
    except UserError as error:
        raise ValueError(str(error)) from None
    if source == target:
        raise ValueError(f"{written!r} has one language twice")
    return f"{source}:{target}"


def _directions(value: Any) -> str | tuple[str, ...]:
    if isinstance(value, str):
        if (keyword := value.strip().lower().replace("-", "_")) in KEYWORDS:
            return keyword
        if not _ARROW.search(value):
            raise ValueError(f"{value!r} is not {', '.join(KEYWORDS)}, or a list like [de:fr]")
        value = value.split(",")
    if not value or not isinstance(value, list | tuple):
        raise ValueError("name at least one direction, in a list like [de:fr, fr:de]")
    # YAML reads `de: fr`, with a space, as a mapping.
    items = [
        ",".join(f"{a}:{b}" for a, b in item.items()) if isinstance(item, dict) else str(item)
        for item in value
    ]
    return tuple(sorted(set(map(_direction, items))))


Directions = Annotated[str | tuple[str, ...], pydantic.BeforeValidator(_directions)]


def directions_among(setting: str | Sequence[str], others: Sequence[str]) -> list[tuple[str, str]]:
    """Each (source, target) that a setting stands for, given the languages besides English."""
    if not isinstance(setting, str):
        return [(source, target) for source, target in (one.split(":") for one in setting)]
    found = [pair for code in others for pair in ((ENGLISH, code), (code, ENGLISH))]
    if setting == "all":
        return found + list(itertools.permutations(others, 2))
    return {"both": found, "from_english": found[::2], "to_english": found[1::2]}[setting]
