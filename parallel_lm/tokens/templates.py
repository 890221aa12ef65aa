"""Writes tokenized pairs in a template. Training and prompts both use this, so their ids agree."""

import functools
from collections.abc import Sequence

from parallel_lm import languages
from parallel_lm.config.templates import NAMES, TAGS, wording
from parallel_lm.errors import UserError
from parallel_lm.tokens.tokenizer import Tokenizer

Ids = list[int]
Pair = tuple[Ids, Ids]
_BETWEEN_PAIRS = "\n\n"
_SCRIPTS_WITHOUT_SPACES = {"Hans", "Hant", "Jpan"}


def separator(language: str) -> str:
    """What stands between two sentences of a paragraph."""
    return "" if languages.script(language) in _SCRIPTS_WITHOUT_SPACES else " "


def usable(template: str, tokenizer: Tokenizer) -> str:
    """A released model's tokenizer has no tags, so the languages' names stand in for them."""
    try:
        tokenizer.tag_id(languages.ENGLISH)
    except UserError:
        return NAMES if template == TAGS else template
    return template


class Joiner:
    """Puts words around a tokenized text, without tokenizing the text again.

    A space before a text joins its first word, and what follows may join its last word. No token
    reaches over the start of a word, so only those two words are tokenized anew, and they repeat
    often enough to be remembered. A text without spaces, as in Chinese, is all one word.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        # Some tokenizers add or drop a space at the start of a text, but not after this.
        self._anchor = tokenizer.encode("a")
        self._starts_word = functools.cache(self._has_leading_space)
        self._respelt = functools.lru_cache(maxsize=2**18)(self._respell)

    def join(self, space: str, ids: Ids, then: str) -> Ids:
        """The ids of `space + text + then`, where `space` is one space or nothing."""
        if not space and not then:
            return ids
        first, last, starts_word = 1, len(ids) - 1, self._starts_word
        while first <= last and not starts_word(ids[first]):
            first += 1
        if first > last:
            return self._respelt(space, tuple(ids), then)[:]
        while not starts_word(ids[last]):
            last -= 1
        head = self._respelt(space, tuple(ids[:first]), "") if space else ids[:first]
        tail = self._respelt(" ", tuple(ids[last:]), then) if then else ids[last:]
        return head + ids[first:last] + tail

    def _has_leading_space(self, id_: int) -> bool:
        text = self.tokenizer.decode([*self._anchor, id_]).partition("a")[2]
        return text[:1] == " " and bool(text[1:2].strip())

    def _respell(self, space: str, ids: tuple[int, ...], then: str) -> Ids:
        text = space + self.tokenizer.decode(ids).removeprefix(space) + then
        if not space:
            return self.tokenizer.encode(text)
        return self.tokenizer.encode(f"a{text}")[len(self._anchor) :]


class TagTemplate:
    """`<en>text<de>translation`, where a tag is one token that no text can spell."""

    ending = ""

    def __init__(self, joiner: Joiner, source: str, target: str) -> None:
        self._join, self._spaces = joiner.join, (separator(source), separator(target))
        self._source, self._target = (joiner.tokenizer.tag_id(code) for code in (source, target))

    def question(self, text: Ids, shots: Sequence[Pair] = ()) -> Ids:
        return self.alternating([*shots, (text, [])])

    def answer(self, text: Ids) -> Ids:
        return text

    def alternating(self, pairs: Sequence[Pair]) -> Ids:
        ids = []
        for text, translation in pairs:
            ids += [self._source, *text, self._target, *translation]
        return ids

    def blocks(self, pairs: Sequence[Pair]) -> Ids:
        ids = []
        for side, tag in enumerate((self._source, self._target)):
            ids += [tag, *pairs[0][side]]
            for pair in pairs[1:]:
                ids += self._join(self._spaces[side], pair[side], "")
        return ids


class TextTemplate:
    """A template in words. Tokens are cut just before each text, or before the space that leads
    to it, which is where a prompt ends and its answer begins."""

    def __init__(self, joiner: Joiner, template: str, source: str, target: str) -> None:
        before, between, self.ending = wording(template, *map(languages.name, (source, target)))
        self._join, self._spaces = joiner.join, (separator(source), separator(target))
        self._leads = tuple(" " * words.endswith(" ") for words in (before, between))
        self._opening = joiner.tokenizer.encode(before.removesuffix(" "))
        self._between = between.removesuffix(" ")
        self._to_next_pair = self.ending + _BETWEEN_PAIRS + before.removesuffix(" ")

    def question(self, text: Ids, shots: Sequence[Pair] = ()) -> Ids:
        ids = self._opening[:]
        for shot, translation in shots:
            ids += self._join(self._leads[0], shot, self._between)
            ids += self._join(self._leads[1], translation, self._to_next_pair)
        return ids + self._join(self._leads[0], text, self._between)

    def answer(self, text: Ids) -> Ids:
        return self._join(self._leads[1], text, self.ending)

    def alternating(self, pairs: Sequence[Pair]) -> Ids:
        """Each text followed by its translation, just as a prompt with shots is."""
        return self.question(pairs[-1][0], pairs[:-1]) + self.answer(pairs[-1][1])

    def blocks(self, pairs: Sequence[Pair]) -> Ids:
        """All the texts as one paragraph, and then all the translations."""
        ids = self._opening[:]
        for side, then in enumerate((self._between, self.ending)):
            for number, pair in enumerate(pairs, 1):
                space = self._leads[side] if number == 1 else self._spaces[side]
                ids += self._join(space, pair[side], then * (number == len(pairs)))
        return ids


Template = TagTemplate | TextTemplate


def template_for(joiner: Joiner, template: str, source: str, target: str) -> Template:
    if template == TAGS:
        return TagTemplate(joiner, source, target)
    return TextTemplate(joiner, template, source, target)
