"""Each task's records, in every layout it comes in, as items worded as the harness words them."""

import dataclasses
import pathlib
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from parallel_lm import languages
from parallel_lm.errors import UserError
from parallel_lm.readers.benchmarks.question_prompts import (
    XCOPA_WORDS,
    XNLI_WORDS,
    cue_language,
    has_prompt_words,
    prompt_words,
)
from parallel_lm.readers.benchmarks.records import FROM_ONE, Fields, Record
from parallel_lm.readers.lines import plain_name
from parallel_lm.readers.names import possible_language
from parallel_lm.runtime.files import is_remote

LETTERS = "ABCDEFGHIJ"
# As in test-00000-of-00001 and 0000, which say nothing of what a file or folder is about.
_SPLIT_NAME = re.compile(r"(test|dev|val|valid|validation|train|data)?[-_]?[\d]*(-of-\d+.*)?")
# Belebele's languages have their items in different orders, and these two fields identify one.
BELEBELE_ID = "id=link+question_number"
_CANARY = "CANARY GUID"  # WMT's first line, which marks the file as test data.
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
    """Comes before the shots."""
    topic: str = ""
    """Its shots are items with the same topic."""
    place: str = ""
    has_own_id: bool = False
    """If not, its id is its place in the file."""

    @property
    def solved(self) -> str:
        return f"{self.context} {self.choices[self.gold]}"


def spelling_of(language: str, spellings: Iterable[Any]) -> str | None:
    """The one of these spellings that names the language."""
    codes = {code: s for s in spellings if (code := possible_language(str(s)))}
    return codes.get(languages.choose(language, codes) or "")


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
            + f"; if answers count from 1, name their field with --columns {FROM_ONE}=FIELD"
            * (labels is None and _label(answer) == str(len(choices)))
        )
    return tuple(choices), names.index(_label(answer))


def _listed_options(record: Record, answer: Any) -> tuple[tuple[str, ...], int]:
    """Reads a list of choices, and an answer that is a letter or a number from 0."""
    labels = LETTERS if _label(answer).isalpha() else None
    return _options(record, record.sequence("choices"), answer, labels)


def _label(value: Any) -> str:
    return str(value).strip().upper().removesuffix(".0")


def _without_markup(text: str) -> str:
    """WikiHow's `[title]` and `[step]`."""
    return re.sub(r"\[[^\]\n]{0,999}\]", "", text.strip().replace(" [title]", ". ")).replace(
        "  ", " "
    )


def _lettered(record: Record) -> tuple[tuple[str, ...], int]:
    names = [(f"option_{letter}", letter) for letter in LETTERS]
    texts = [record.get(*name) if any(map(record.has, name)) else None for name in names]
    if None in texts[4:]:  # After a gap, a field such as `i` is no choice.
        del texts[texts.index(None, 4) :]
    return _options(record, texts, record.get("answer"), LETTERS)


def _asked(question: str, options: tuple[tuple[str, ...], int], language: str) -> Item:
    words = prompt_words(language)
    return Item(f"{words.question}: {question}\n{words.answer}:", *options, (question,))


def _arc(record: Record, language: str) -> Item:
    if record.has("instruction"):  # Okapi, which the harness cleans as it does HellaSwag.
        written, gold = _lettered(record)
        cleaned = tuple(map(_without_markup, written))
        return _asked(_without_markup(record.text("instruction")), (cleaned, gold), language)
    choices = record.get("choices") if record.has("choices") else None
    if isinstance(choices, list) and not any(isinstance(choice, dict) for choice in choices):
        options = _listed_options(record, record.get("answerKey"))
        return _asked(record.text("question"), options, language)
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
        labels = list(LETTERS)  # Some copies letter every key, and leave the labels numbered.
    options = _options(record, texts, key, labels)
    return _asked(question.text("question", "stem"), options, language)


def _exam_options(record: Record) -> tuple[tuple[str, ...], int]:
    if record.has("choices"):
        return _listed_options(record, record.get("answer"))
    return _lettered(record)


def _subject(record: Record) -> str:
    if record.has("subject"):
        return record.text("subject")
    if record.has("id") and "/" in record.text("id"):
        return record.text("id").partition("/")[0]
    return _subject_in(record.file)


def _mmlu(record: Record, language: str) -> Item:
    options, subject = _exam_options(record), _subject(record)
    item = _asked(record.text("question", "instruction").strip(), options, language)
    intro = prompt_words(language).subject.format(subject.replace("_", " "))
    return dataclasses.replace(item, id=f"{subject}/", intro=f"{intro}\n\n", topic=intro)


def _with_letters(
    head: str, options: tuple[tuple[str, ...], int], mark: str, passages: tuple[str, ...]
) -> Item:
    """The prompt lists the choices after their letters, and a letter is the answer."""
    choices, gold = options
    letters = tuple(LETTERS[: len(choices)])
    lines = (f"{letter}{mark} {choice}" for letter, choice in zip(letters, choices, strict=False))
    return Item("\n".join([head, *lines, "Answer:"]), letters, gold, passages)


def _global_mmlu(record: Record, language: str) -> Item:
    question, subject = record.text("question").strip(), _subject(record)
    item = _with_letters(question, _exam_options(record), ".", (question,))
    return dataclasses.replace(item, id=f"{subject}/", topic=subject)


def _include(record: Record, language: str) -> Item:
    """Its languages have different exams, so no id is shared between them."""
    question, domain = record.text("question").strip(), record.text("domain")
    if not record.has("choices"):  # Its answers count from 0, where Global-MMLU has letters.
        record = record.with_fields(choices=[record.get(f"option_{letter}") for letter in "abcd"])
    item = _with_letters(question, _exam_options(record), ".", (question,))
    intro = f"The following is multiple-choice question about {domain}."
    context = "\n D. ".join(item.context.rsplit("\nD. ", 1))  # The harness has this stray space.
    return dataclasses.replace(
        item, context=context, id=f"{language}/{domain}/", intro=intro, topic=domain
    )


def _belebele(record: Record, language: str) -> Item:
    passage, question = record.text("flores_passage"), record.text("question").strip()
    if record.has("choices"):
        options = _listed_options(record, record.get("label"))
    else:
        texts = [record.get(f"mc_answer{number}") for number in (1, 2, 3, 4)]
        options = _options(record, texts, record.get("correct_answer_num"), (1, 2, 3, 4))
    return _with_letters(f"P: {passage}\nQ: {question}", options, ":", (passage, question))


def _xcopa(record: Record, language: str) -> Item:
    if cue_language(language) not in XCOPA_WORDS:
        raise UserError(f"xcopa has no cue words for {language}, only for {' '.join(XCOPA_WORDS)}")
    words = dict(zip(("cause", "effect"), XCOPA_WORDS[cue_language(language)], strict=True))
    premise, asked = record.text("premise").strip(), record.text("question").strip().lower()
    if asked not in words:
        raise record.error(f"the question {asked!r:.40} must be cause or effect; mend the item")
    if not record.has("choices"):
        record = record.with_fields(choices=[record.get("choice1"), record.get("choice2")])
    choices, gold = _listed_options(record, record.get("label"))
    # Like the harness, this takes the last character for a full stop, though Thai has none.
    context = f"{premise[:-1]} {words[asked]}"
    return Item(context, tuple(c[0].lower() + c[1:] for c in choices), gold, (premise,))


def _subject_in(path: str) -> str:
    """The name of the file, or else of the nearest folder that is more than a split's name."""
    name = re.sub(r"([_-](test|dev|val)\b(-\d+-of-.*)?)?\..*", "", plain_name(path).lower())
    whole = path if is_remote(path) else str(pathlib.Path(path).absolute())
    folders = (folder.lower() for folder in reversed(whole.split("/")[:-1]) if folder != "..")
    return next((n for n in (name, *folders) if not _SPLIT_NAME.fullmatch(n)), name)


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
        return Record(record.place, texts).text(spelling_of(language, texts) or language)

    if cue_language(language) not in XNLI_WORDS:
        raise UserError(f"xnli has no cue words for {language}, only for {' '.join(XNLI_WORDS)}")
    premise, hypothesis = side("premise", "sentence1"), side("hypothesis", "sentence2")
    right, *verdicts = XNLI_WORDS[cue_language(language)]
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
    prompt = record.text("prompt")
    return Item(prompt, *_listed_options(record, record.get("label")), (prompt,))


def belebele_as_cloze(record: Record, language: str) -> Record:
    passage, question = record.text("flores_passage"), record.text("question")
    prompt = _asked(question, ((), 0), language).context if has_prompt_words(language) else question
    choices = "+".join(f"mc_answer{number}" for number in (1, 2, 3, 4))
    columns = [f"choices={choices}", f"{FROM_ONE}=correct_answer_num"]
    columns += [BELEBELE_ID] * record.has("link")
    record = record.with_roles(columns, TASKS["multiple_choice"][1])
    return record.with_fields(prompt=f"{passage}\n{prompt}")


def _passage(record: Record, language: str) -> Item:
    text = record.as_text(record.get("text", "sentence"), "text")
    is_item = text.strip() and not text.startswith(_CANARY)
    return Item(text, (text if is_item else "",), 0, (text,))


def _roles(*names: str, label: str = "") -> dict[str, str]:
    """`label` is the field that holds the answer, as a letter or as a number from 0."""
    return {name: name for name in ("id", *names)} | dict.fromkeys(
        ["label", FROM_ONE] * bool(label), label
    )


_ARC = Fields(_roles("question", "choices", label="answerKey"))
_TEXTS = Fields(_roles("text"), ("text",))
TASKS: dict[str, tuple[Callable[[Record, str], Item], Fields]] = {
    "arc_easy": (_arc, _ARC),
    "arc_challenge": (_arc, _ARC),
    "hellaswag": (
        _hellaswag,
        Fields(_roles("activity_label", "context", "endings", label="label")),
    ),
    "mmlu": (
        _mmlu,
        Fields(
            _roles("subject", "question", "choices", label="answer"),
            ("question", "A", "B", "C", "D", "answer"),
        ),
    ),
    "xnli": (
        _xnli,
        Fields(
            _roles("language", "premise", "hypothesis", label="label"),
            ("premise", "hypothesis", "label"),
        ),
    ),
    "xstorycloze": (_story, Fields(_roles("context", "endings", "answer_right_ending"))),
    "xcopa": (_xcopa, Fields(_roles("premise", "question", "choices", label="label"))),
    "belebele": (_belebele, Fields(_roles("flores_passage", "question", "choices", label="label"))),
    "global_mmlu": (_global_mmlu, Fields(_roles("subject", "question", "choices", label="answer"))),
    "include": (_include, Fields(_roles("domain", "question", "choices", label="answer"))),
    "multiple_choice": (_multiple_choice, Fields(_roles("prompt", "choices", label="label"))),
    "translation": (_passage, _TEXTS),
    "bits_per_byte": (_passage, _TEXTS),
}
