"""Each task's records, in every layout it comes in, as items worded as the harness words them."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from parallel_lm.errors import UserError
from parallel_lm.readers.benchmarks.locations import records_at
from parallel_lm.readers.benchmarks.question_prompts import XNLI_WORDS, prompt_words
from parallel_lm.readers.benchmarks.records import Record
from parallel_lm.readers.lines import plain_name

_LETTERS = "ABCDEFGHIJ"
_ID_FIELDS = ("id", "story_id", "InputStoryid")
_XNLI_LABELS = ("ENTAILMENT", "NEUTRAL", "CONTRADICTION")


@dataclasses.dataclass(frozen=True)
class Item:
    """A question. A plain text is its own context and only choice, so that joining two languages
    gives a translation just as it gives a cross-lingual question."""

    context: str
    choices: tuple[str, ...]
    gold: int
    passages: tuple[str, ...]
    """Its texts without cue words, as a corpus might hold them."""
    id: str = ""
    intro: str = ""
    """Comes before the shots, which are items with the same intro."""
    place: str = ""
    has_own_id: bool = False
    """If not, its id is its place in the file."""

    @property
    def solved(self) -> str:
        return f"{self.context} {self.choices[self.gold]}"


def read_items(task: str, location: str, language: str, most: int | None = None) -> list[Item]:
    parse, columns = _TASKS[task]
    records = records_at(location, language, columns)
    if task == "xnli":  # The published file holds every language.
        records = (r for r in records if not r.has("language") or r.get("language") == language)
    items = []
    numbers: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)
    for record in itertools.islice(records, most):
        item = parse(record, language)
        number = next(numbers[item.intro])
        has_id = any(map(record.has, _ID_FIELDS))
        own = record.text(*_ID_FIELDS) if has_id else str(number)
        if task in ("arc_easy", "arc_challenge", "hellaswag", "mmlu"):
            own = own.rpartition("/")[2]  # Okapi's ids put the set and the split in front.
        if item.choices != ("",):
            items.append(
                dataclasses.replace(item, id=item.id + own, place=record.place, has_own_id=has_id)
            )
    if not items:
        raise UserError(f"{location}: has no items in {language}; check the file")
    if all("".join(item.choices) == _LETTERS[: len(item.choices)] for item in items):
        raise UserError(
            f"{items[0].place}: the choices are letters, and answers' texts are what is scored; "
            "use a cloze version, such as MuBench's `lighteval` configs"
        )
    return items


def _options(
    record: Record, texts: Sequence[Any], answer: Any, labels: Sequence[Any] | None = None
) -> tuple[tuple[str, ...], int]:
    """The choices, less absent ones at the end, and the place of `answer` among their labels."""
    choices = ["" if text is None else record.as_text(text, "choices") for text in texts]
    while choices and not choices[-1].strip():
        choices.pop()
    if len(choices) < 2 or not all(map(str.strip, choices)):
        raise record.error("needs two or more choices, none of them empty; mend or remove the item")
    names = [_label(label) for label in labels or range(len(choices))][: len(choices)]
    if names.count(_label(answer)) != 1:
        raise record.error(
            f"the answer {answer!r:.20} must be just one of {', '.join(names):.60}; "
            "mend the item, or use a split that has answers"
        )
    return tuple(choices), names.index(_label(answer))


def _label(value: Any) -> str:
    return str(value).strip().upper().removesuffix(".0")


def _without_markup(text: str) -> str:
    """WikiHow's `[title]` and `[step]`."""
    return re.sub(r"\[[^\]\n]{0,999}\]", "", text.strip().replace(" [title]", ". ")).replace(
        "  ", " "
    )


def _lettered(record: Record) -> tuple[tuple[str, ...], int]:
    names = [(f"option_{letter}", letter) for letter in "abcde"]
    texts = [record.get(*name) if any(map(record.has, name)) else None for name in names]
    return _options(record, texts, record.get("answer"), _LETTERS)


def _asked(question: str, options: tuple[tuple[str, ...], int], language: str) -> Item:
    words = prompt_words(language)
    return Item(f"{words.question}: {question}\n{words.answer}:", *options, (question,))


def _arc(record: Record, language: str) -> Item:
    if record.has("instruction"):  # Okapi, which the harness cleans as it does HellaSwag.
        choices, gold = _lettered(record)
        cleaned = tuple(map(_without_markup, choices))
        return _asked(_without_markup(record.text("instruction")), (cleaned, gold), language)
    is_nested = isinstance(record.get("question"), dict)  # AI2's own layout.
    question = Record(record.place, record.get("question")) if is_nested else record
    if isinstance(question.get("choices"), dict):
        columns = Record(record.place, question.get("choices"))
        texts, labels = columns.sequence("text"), columns.sequence("label")
        if len(texts) != len(labels):
            raise record.error(f"{len(texts)} choices but {len(labels)} labels; give each a label")
    else:
        rows = [Record(record.place, row) for row in question.sequence("choices")]
        texts = [row.get("text") if row.has("text") else None for row in rows]
        labels = [row.get("label") if row.has("label") else None for row in rows]
    key = _label(record.get("answerKey"))
    if key.isalpha() and list(map(_label, labels)) == list("12345"[: len(labels)]):
        labels = list(_LETTERS)  # Some copies letter every key, and leave the labels numbered.
    options = _options(record, texts, key, labels)
    return _asked(question.text("question", "stem"), options, language)


def _mmlu(record: Record, language: str) -> Item:
    if record.has("choices"):
        answer = record.get("answer")
        labels = _LETTERS if str(answer).isalpha() else None
        options = _options(record, record.sequence("choices"), answer, labels)
    else:
        options = _lettered(record)
    if record.has("subject"):
        subject = record.text("subject")
    elif record.has("id") and "/" in record.text("id"):
        subject = record.text("id").partition("/")[0]
    else:
        subject = re.sub(r"([_-](test|dev|val)\b)?\..*", "", plain_name(record.file).lower())
    item = _asked(record.text("question", "instruction").strip(), options, language)
    intro = prompt_words(language).subject.format(subject.replace("_", " "))
    return dataclasses.replace(item, id=f"{subject}/", intro=f"{intro}\n\n")


def _hellaswag(record: Record, language: str) -> Item:
    if record.has("ctx_a"):
        second = record.as_text(record.get("ctx_b"), "ctx_b") if record.has("ctx_b") else ""
        context = f"{record.text('ctx_a')} {second.capitalize()}"
    else:
        context = record.text("context", "ctx")
    endings, gold = _options(record, record.sequence("endings"), record.get("label"))
    prompt = _without_markup(f"{record.text('activity_label')}: {context}")
    return Item(prompt, tuple(map(_without_markup, endings)), gold, (_without_markup(context),))


def _xnli(record: Record, language: str) -> Item:
    def side(*names: str) -> str:
        if not isinstance(texts := record.get(*names), dict):
            return record.text(*names)
        if "translation" in texts:
            texts = dict(zip(texts.get("language", ()), texts["translation"], strict=False))
        return Record(record.place, texts).text(language)

    if language not in XNLI_WORDS:
        raise UserError(f"xnli has no cue words for {language}, only for {' '.join(XNLI_WORDS)}")
    premise, hypothesis = side("premise", "sentence1"), side("hypothesis", "sentence2")
    right, *verdicts = XNLI_WORDS[language]
    texts = [f"{premise}, {right}? {verdict}, {hypothesis}" for verdict in verdicts]
    answer = _label(record.get("label", "gold_label")).replace("CONTRADICTORY", "CONTRADICTION")
    options = _options(record, texts, answer, None if answer.isdigit() else _XNLI_LABELS)
    return Item("", *options, (premise, hypothesis))


def _story(record: Record, language: str) -> Item:
    if record.has("context"):
        sentences, endings = [record.text("context")], record.sequence("endings")
    else:
        sentences = [record.text(f"input_sentence_{n}") for n in (1, 2, 3, 4)]
        endings = [record.get(f"sentence_quiz{n}", f"RandomFifthSentenceQuiz{n}") for n in (1, 2)]
    options = _options(record, endings, record.get("answer_right_ending", "label"), (1, 2))
    return Item(" ".join(sentences), *options, tuple(sentences))


def _multiple_choice(record: Record, language: str) -> Item:
    options = _options(record, record.sequence("choices"), record.get("label"))
    return Item(record.text("prompt"), *options, (record.text("prompt"),))


def _passage(record: Record, language: str) -> Item:
    text = record.as_text(record.get("text", "sentence"), "text")
    return Item(text, (text if text.strip() else "",), 0, (text,))


# How to read a record, and the columns of a table that has no header.
_TASKS: dict[str, tuple[Callable[[Record, str], Item], Sequence[str]]] = {
    "arc_easy": (_arc, ()),
    "arc_challenge": (_arc, ()),
    "hellaswag": (_hellaswag, ()),
    "mmlu": (_mmlu, ("question", "A", "B", "C", "D", "answer")),
    "xnli": (_xnli, ("premise", "hypothesis", "label")),
    "xstorycloze": (_story, ()),
    "multiple_choice": (_multiple_choice, ()),
    "translation": (_passage, ("text",)),
    "bits_per_byte": (_passage, ("text",)),
}
