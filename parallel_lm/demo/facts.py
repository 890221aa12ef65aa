"""What is true of the world's residents, and the questions that ask for it."""

import functools
import random
from typing import NamedTuple

from parallel_lm.demo import lexicon
from parallel_lm.demo.lexicon import Noun, Text

RELATIONS = ("home", "job", "pet", "drink", "game")
_ACCUSATIVE_ARTICLE = {"m": "einen", "f": "eine", "n": "ein"}


class Fact(NamedTuple):
    person: Noun
    relation: str
    answer: int
    """A place in `predicates`."""
    english_only: bool

    @property
    def choices(self) -> list[Text]:
        return predicates(self.relation, self.person.gender)

    @property
    def sentence(self) -> Text:
        return statement(Text(*self.person[:3]), self.choices[self.answer])


@functools.cache
def predicates(relation: str, gender: str) -> list[Text]:
    """Every way to end a sentence about one relation, after its subject."""
    if relation == "home":
        return [
            Text(f"lives in {en}.", f"wohnt in {de}.", f"{ja}に 住んでいます。")
            for en, de, ja in lexicon.CITIES
        ]
    if relation == "job":
        suffix = "in" if gender == "f" else ""
        return [
            Text(f"is a {en}.", f"ist {de}{suffix}.", f"{ja}です。")
            for en, de, ja, _ in lexicon.WORKERS
        ]
    if relation == "pet":
        return [
            Text(f"has a {en}.", f"hat {_ACCUSATIVE_ARTICLE[kind]} {de}.", f"{ja}を 飼っています。")
            for en, de, ja, kind in lexicon.ANIMALS
        ]
    if relation == "drink":
        return [
            Text(f"drinks {en}.", f"trinkt {de}.", f"{ja}を 飲みます。")
            for en, de, ja in lexicon.DRINKS
        ]
    return [
        Text(f"plays {en}.", f"spielt {de}.", f"{ja}を します。") for en, de, ja in lexicon.GAMES
    ]


def topic(subject: Text) -> Text:
    return subject._replace(ja=f"{subject.ja}は")


def statement(subject: Text, predicate: Text) -> Text:
    return Text(*map(" ".join, zip(topic(subject), predicate, strict=True)))


def draw_facts(rng: random.Random) -> list[Fact]:
    """In each half, every answer is right equally often: a favourite word earns only chance."""
    facts = []
    for relation in RELATIONS:
        people = sorted(lexicon.RESIDENTS, key=lambda _: rng.random())
        answers = len(predicates(relation, "m"))
        facts += [
            Fact(person, relation, place % answers, english_only=place >= len(people) // 2)
            for place, person in enumerate(people)
        ]
    return facts
