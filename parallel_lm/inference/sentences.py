"""Cuts text into sentences, and long text into halves."""

import itertools
import re

import sentencex

from parallel_lm import languages


def split_sentences(paragraph: str, language: str) -> list[str]:
    parts = sentencex.segment(languages.base(language), paragraph)
    return [text for part in parts if (text := part.strip())]


def halves(text: str, language: str) -> tuple[str, str]:
    """Cut near the middle: between sentences, or else clauses, words or characters."""
    sentences = sentencex.segment(languages.base(language), text)
    sentence_ends = list(itertools.accumulate(map(len, sentences)))
    clause_ends = [mark.end() for mark in re.finditer(r"[,;:]\s|[、，；]", text)]
    word_ends = [space.end() for space in re.finditer(r"\s", text)]
    middle = len(text) // 2
    for ends, reach in ((sentence_ends, 0.8), (clause_ends, 0.5), (word_ends, 0.8)):
        cut = min(ends, key=lambda end: abs(end - middle), default=0)
        if abs(cut - middle) < reach * middle:
            return text[:cut].strip(), text[cut:].strip()
    return text[:middle].strip(), text[middle:].strip()
