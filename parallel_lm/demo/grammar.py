"""Random sentences, each in three languages at once. None of them states a fact.

Japanese has a space between phrases, as in children's books, so that a question's choices can
follow its prompt after a space in every language.
"""

import random
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from parallel_lm.demo import facts, lexicon
from parallel_lm.demo.lexicon import Noun, Text, Verb

T = TypeVar("T")

_NOTHING = Text("", "", "")
_CASES = ("nominative", "accusative", "dative")
# German forms by gender, then case.
_DETERMINERS = {
    ("the", ""): {"m": "der den dem", "f": "die die der", "n": "das das dem"},
    ("this", "この"): {
        "m": "dieser diesen diesem",
        "f": "diese diese dieser",
        "n": "dieses dieses diesem",
    },
    ("my", "私の"): {"m": "mein meinen meinem", "f": "meine meine meiner", "n": "mein mein meinem"},
}
_ADJECTIVE_ENDINGS = {"m": ("e", "en", "en"), "f": ("e", "e", "en"), "n": ("e", "e", "en")}
_ENDINGS_AFTER_MEIN = {"m": "er", "n": "es"}
_JA_ENDINGS = {  # (affirmative, negative)
    "present": ("ます", "ません"),
    "past": ("ました", "ませんでした"),
    "future": ("ます", "ません"),  # A future sentence always has a word of time, which shows it.
}
_NAMED = lexicon.RESIDENTS + lexicon.GUESTS
_PEOPLE = lexicon.WORKERS + lexicon.FAMILY
_LIVING = _PEOPLE + lexicon.ANIMALS


class _Action(NamedTuple):
    verb: Verb
    rest: Text
    """Its objects or its place."""
    is_place: bool


class Grammar:
    def __init__(self, rng: random.Random) -> None:
        self._random = rng.random  # The one method whose stream Python promises to keep.
        weights = {
            self._statement: 9,
            self._question: 2,
            self._description: 2,
            self._reason: 1,
            self._like_a_fact: 4,
            self._asking_for_a_fact: 1,
            self._phrase: 1,
        }
        self._patterns = [pattern for pattern, count in weights.items() for _ in range(count)]

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self._random() * len(options))]

    def chance(self, probability: float) -> bool:
        return self._random() < probability

    def sentence(self) -> Text:
        en, de, ja = self.pick(self._patterns)()
        return Text(en[0].upper() + en[1:], de[0].upper() + de[1:], ja)

    def _noun_phrase(self, noun: Noun, case: str, adjectives: Sequence[Text] = ()) -> Text:
        place = _CASES.index(case)
        (en, ja), forms = self.pick(tuple(_DETERMINERS.items()))
        de = forms[noun.gender].split()[place]
        if adjectives and self.chance(0.3):
            adjective = self.pick(adjectives)
            ending = _ADJECTIVE_ENDINGS[noun.gender][place]
            ending = _ENDINGS_AFTER_MEIN[noun.gender] if de == "mein" else ending
            en, de = f"{en} {adjective.en}", f"{de} {adjective.de}{ending}"
            ja = _words(ja, adjective.ja)
        return Text(f"{en} {noun.en}", f"{de} {noun.de}", _words(ja, noun.ja))

    def _someone(self, case: str, nouns: Sequence[Noun] = _PEOPLE) -> Text:
        if self.chance(0.6 if case == "nominative" else 0.2):
            return Text(*self.pick(_NAMED)[:3])
        return self._noun_phrase(self.pick(nouns), case, lexicon.LIVING_ADJECTIVES)

    def _thing(self, case: str) -> Text:
        return self._noun_phrase(self.pick(lexicon.THINGS), case, lexicon.THING_ADJECTIVES)

    def _action(self) -> _Action:
        if self.chance(0.3):
            place = self.pick(lexicon.PLACES) if self.chance(0.7) else _NOTHING
            return _Action(self.pick(lexicon.INTRANSITIVE), place, is_place=True)
        if self.chance(0.4):
            verbs, (en, de, ja) = lexicon.WITH_LIVING, self._someone("accusative", _LIVING)
        elif self.chance(0.75):
            verbs, (en, de, ja) = lexicon.WITH_THINGS, self._thing("accusative")
        else:
            verbs, (en, de, ja) = lexicon.WITH_RECIPIENT, self._thing("accusative")
            to = self._noun_phrase(self.pick(_PEOPLE), "dative")
            en, de, ja = f"{en} to {to.en}", f"{to.de} {de}", f"{to.ja}に {ja}"
        return _Action(self.pick(verbs), Text(en, de, f"{ja}を"), is_place=False)

    def _statement(self) -> Text:
        subject, (verb, rest, is_place) = self._someone("nominative"), self._action()
        tense, negated = self.pick(("present", "present", "past", "future")), self.chance(0.2)
        timed = tense == "future" or self.chance(0.25)
        time = self.pick(lexicon.TIMES[tense]) if timed else _NOTHING
        affirmative, negative, finite, final = {
            "present": (verb.present, "does", verb.de_present, ""),
            "past": (verb.past, "did", "hat", verb.de_participle),
            "future": (f"will {verb.base}", "will", "wird", verb.de_infinitive),
        }[tense]
        en_verb = f"{negative} not {verb.base}" if negated else affirmative
        # The finite verb of a German statement is always its second part.
        opening = (time.de, finite, subject.de) if timed else (subject.de, finite)
        nicht = "nicht" if negated else ""
        middle = (nicht, rest.de) if is_place else (rest.de, nicht)
        ja_verb = verb.ja_stem + _JA_ENDINGS[tense][negated]
        return Text(
            _words(time.en, subject.en, en_verb, rest.en) + ".",
            _words(*opening, *middle, final) + ".",
            _words(f"{subject.ja}は", time.ja, rest.ja, ja_verb) + "。",
        )

    def _question(self) -> Text:
        subject, (verb, rest, _) = self._someone("nominative"), self._action()
        past = self.chance(0.5)
        finite, final = ("hat", verb.de_participle) if past else (verb.de_present, "")
        ending = "ましたか。" if past else "ますか。"
        return Text(
            _words("did" if past else "does", subject.en, verb.base, rest.en) + "?",
            _words(finite, subject.de, rest.de, final) + "?",
            _words(f"{subject.ja}は", rest.ja, verb.ja_stem + ending),
        )

    def _description(self) -> Text:
        if self.chance(0.5):
            nouns, adjectives = _LIVING, lexicon.LIVING_ADJECTIVES
        else:
            nouns, adjectives = lexicon.THINGS, lexicon.THING_ADJECTIVES
        subject, quality = self._noun_phrase(self.pick(nouns), "nominative"), self.pick(adjectives)
        very = Text("very", "sehr", "とても") if self.chance(0.4) else _NOTHING
        en, de, ja = map(_words, very, quality)
        return facts.statement(subject, Text(f"is {en}.", f"ist {de}.", f"{ja}です。"))

    def _reason(self) -> Text:
        subject, verb = self._someone("nominative"), self.pick(lexicon.INTRANSITIVE)
        cause = self._noun_phrase(self.pick(_LIVING), "nominative")
        quality = self.pick(lexicon.LIVING_ADJECTIVES)
        return Text(
            f"{subject.en} {verb.present} because {cause.en} is {quality.en}.",
            f"{subject.de} {verb.de_present}, weil {cause.de} {quality.de} ist.",
            f"{cause.ja}が {quality.ja}ので、 {subject.ja}は {verb.ja_stem}ます。",
        )

    def _like_a_fact(self) -> Text:
        """A fact's pattern, about someone who has no facts, so that pairs can teach its words."""
        if self.chance(0.5):
            person = self.pick(lexicon.GUESTS)
            subject = Text(*person[:3])
        else:
            person = self.pick(_PEOPLE)
            subject = self._noun_phrase(person, "nominative", lexicon.LIVING_ADJECTIVES)
        endings = facts.predicates(self.pick(facts.RELATIONS), person.gender)
        return facts.statement(subject, self.pick(endings))

    def _asking_for_a_fact(self) -> Text:
        en, de, ja = self._someone("nominative")
        return self.pick(
            (
                Text(
                    f"where does {en} live?", f"wo wohnt {de}?", f"{ja}は どこに 住んでいますか。"
                ),
                Text(f"what does {en} drink?", f"was trinkt {de}?", f"{ja}は 何を 飲みますか。"),
                Text(f"what does {en} play?", f"was spielt {de}?", f"{ja}は 何を しますか。"),
            )
        )

    def _phrase(self) -> Text:
        en, de, ja = self.pick(lexicon.PHRASES)
        if self.chance(0.5):
            return Text(f"{en}.", f"{de}.", f"{ja}。")
        name = self.pick(_NAMED)
        return Text(f"{en}, {name.en}.", f"{de}, {name.de}.", f"{ja}、 {name.ja}。")


def _words(*parts: str) -> str:
    return " ".join(filter(None, parts))
