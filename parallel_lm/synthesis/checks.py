"""Tells a usable translation from the ways in which a language model fails to give one."""

import re
from collections.abc import Sequence

from parallel_lm.corpus.identify import can_identify, identify, rivals
from parallel_lm.inference.translate import Translation
from parallel_lm.languages import ENGLISH

FAULTS = ("empty", "looping", "cut_off", "copied", "wrong_language")

_THRICE = re.compile(r"(.{4,60}?)\1\1")
_SHORTEST_IDENTIFIED = 24  # Bytes. Below this, the identifier would reject good sentences.


def letters(text: str) -> str:
    return "".join(filter(str.isalpha, text.casefold()))


def _loops(text: str) -> bool:
    return any(letters(repeat[1]) for repeat in _THRICE.finditer(f"{text} "))


def _plain_fault(source: str, output: Translation) -> str | None:
    if not letters(output.text):
        return "empty"
    if _loops(output.text) and not _loops(source):
        return "looping"
    if output.cut_off:
        return "cut_off"
    return "copied" if letters(output.text) == letters(source) else None


def faults(
    sources: Sequence[str], outputs: Sequence[Translation], target: str, others: Sequence[str]
) -> list[str | None]:
    """The first of FAULTS that each output has. `others` are languages that the model knows."""
    found = [_plain_fault(*both) for both in zip(sources, outputs, strict=True)]
    if not can_identify(target):
        return found
    judged = [
        index
        for index, output in enumerate(outputs)
        if not found[index] and len(output.text.encode()) >= _SHORTEST_IDENTIFIED
    ]
    candidates = rivals(target, [ENGLISH, *others])
    languages = identify([outputs[index].text for index in judged], candidates)
    for index, language in zip(judged, languages, strict=True):
        if language != target:
            found[index] = "wrong_language"
    return found
