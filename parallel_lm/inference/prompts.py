"""The tokens that ask for a translation, and the ones that answer."""

from collections.abc import Sequence

from parallel_lm import languages
from parallel_lm.config.translation import PromptForm
from parallel_lm.errors import UserError
from parallel_lm.tokens.tokenizer import Tokenizer

Shots = Sequence[tuple[str, str]]
_LONGEST_CHARACTER = 4  # In tokens: one for each byte.


def start_token(tokenizer: Tokenizer) -> list[int]:
    return [] if tokenizer.bos_id is None else [tokenizer.bos_id]


class Prompts:
    def __init__(self, tokenizer: Tokenizer, form: PromptForm, source: str, target: str) -> None:
        self._tokenizer = tokenizer
        self._names = languages.name(source), languages.name(target)
        self._tags = [tokenizer.tag_id(code) for code in (source, target) if form == "tags"]

    def question(self, text: str, shots: Shots = ()) -> list[int]:
        """Without the start token."""
        encode = self._tokenizer.encode
        if self._tags:
            shown = [id_ for ask, answer in shots for id_ in self.question(ask) + encode(answer)]
            return [*shown, self._tags[0], *encode(text), self._tags[1]]
        examples = [f"{self._in_words(ask)} {one_line(answer)}" for ask, answer in shots]
        return encode("\n\n".join([*examples, self._in_words(text)]))

    def answer(self, text: str) -> list[int]:
        ids = self._tokenizer.encode(one_line(text) if self._tags else f" {one_line(text)}")
        return [*ids, self._tokenizer.eos_id]

    def longest_source(self, context: int, max_tokens: int) -> int:
        """A source may take half of the room, so that its translation can have the other half."""
        room = context - len(start_token(self._tokenizer) + self.question(""))
        if room < 2 * _LONGEST_CHARACTER:
            raise UserError(
                f"a context of {context} tokens leaves no room after the prompt; "
                "set translation.prompt=tags, or use a model with a longer context"
            )
        return min(room, max_tokens) // 2

    def _in_words(self, text: str) -> str:
        return f"{self._names[0]}: {one_line(text)}\n{self._names[1]}:"


def one_line(text: str) -> str:
    """A line break would end an answer, or let a text pose as the prompt's next line."""
    return " ".join(text.splitlines())
