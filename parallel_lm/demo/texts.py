"""The world as files: documents, pairs and benchmarks."""

import json
import random
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from parallel_lm.demo.facts import Fact, draw_facts, topic
from parallel_lm.demo.grammar import Grammar
from parallel_lm.demo.lexicon import Text
from parallel_lm.languages import ENGLISH
from parallel_lm.runtime.files import derive_seed


class Size(NamedTuple):
    english_documents: int
    other_documents: int
    pairs: int
    scored_sentences: int
    questions: int


SIZES = {"demo": Size(6000, 3000, 12000, 200, 90), "smoke": Size(400, 200, 1500, 16, 12)}
_FACT_SHARE = 0.5
_SENTENCES_PER_DOCUMENT = range(3, 8)
_USES = ("test", "dev", "held_out", *["pairs"] * 17, *["documents"] * 12)


def _rng(*purpose: str) -> random.Random:
    return random.Random(derive_seed("world", *purpose))


def _sentences(use: str, language: str = "") -> Iterator[Text]:
    """A sentence's checksum gives it one use for good, so no two uses ever share a sentence."""
    grammar = Grammar(_rng(use, language))
    while True:
        sentence = grammar.sentence()
        if _USES[zlib.crc32(sentence.en.encode()) % len(_USES)] == use:
            yield sentence


def _distinct(use: str, count: int) -> list[Text]:
    sentences, found = _sentences(use), dict[Text, None]()
    while len(found) < count:
        found[next(sentences)] = None
    return list(found)


def _joined(sentences: Iterable[Text], language: str) -> str:
    return ("" if language == "ja" else " ").join(getattr(text, language) for text in sentences)


def _documents(language: str, count: int, facts: Sequence[Fact]) -> Iterator[dict[str, str]]:
    known = [fact.sentence for fact in facts if language == ENGLISH or not fact.english_only]
    others, dice = _sentences("documents", language), Grammar(_rng("layout", language))
    for _ in range(count):
        length = dice.pick(_SENTENCES_PER_DOCUMENT)
        sentences = [
            dice.pick(known) if dice.chance(_FACT_SHARE) else next(others) for _ in range(length)
        ]
        yield {"text": _joined(sentences, language)}


def _question(fact: Fact, language: str) -> dict[str, Any]:
    return {
        "id": f"{fact.person.en}: {fact.relation}",
        "prompt": getattr(topic(Text(*fact.person[:3])), language),
        "choices": [getattr(choice, language) for choice in fact.choices],
        "label": fact.answer,
    }


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _json_lines(records: Iterable[dict[str, Any]]) -> str:
    return _lines(json.dumps(record, ensure_ascii=False) for record in records)


def world_files(size: Size, languages: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each file's name and content. A language's files do not depend on the other languages."""
    facts = draw_facts(_rng("facts"))
    scored = {use: _distinct(use, size.scored_sentences) for use in ("test", "dev", "held_out")}
    for language in (ENGLISH, *languages):
        count = size.english_documents if language == ENGLISH else size.other_documents
        yield f"documents.{language}.jsonl", _json_lines(_documents(language, count, facts))
        for use, sentences in scored.items():
            yield f"{use}.{language}.txt", _lines(getattr(text, language) for text in sentences)
        for name, english_only in (("taught_facts", False), ("english_only_facts", True)):
            asked = [fact for fact in facts if fact.english_only == english_only][: size.questions]
            yield f"{name}.{language}.jsonl", _json_lines(_question(f, language) for f in asked)
    for language in languages:
        source = _sentences("pairs", language)
        pairs = (next(source) for _ in range(size.pairs))
        yield f"pairs.en-{language}.tsv", _lines(f"{p.en}\t{getattr(p, language)}" for p in pairs)
