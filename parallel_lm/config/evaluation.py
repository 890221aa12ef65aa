"""What a model is scored on."""

from typing import Annotated, Literal, Self

import pydantic
from pydantic import NonNegativeInt, PositiveInt

from parallel_lm.config.base import AnyCase, CommaSeparated, Section, Variant, added_later
from parallel_lm.config.columns import Columns
from parallel_lm.config.directions import Directions

LANGUAGE_FIELD = "{lang}"

TaskName = Literal[
    "translation",
    "bits_per_byte",
    "multiple_choice",
    "arc_easy",
    "arc_challenge",
    "hellaswag",
    "mmlu",
    "xnli",
    "xstorycloze",
    "xcopa",
    "belebele",
    "global_mmlu",
    "include",
]
LETTERED_TASKS = ("belebele", "global_mmlu", "include")
"""Their prompts list the choices, and the letter of each is scored."""
Group = Literal["monolingual", "cross_lingual", "translation", "bits_per_byte"]
DIRECTED = ("translation", "cross_lingual")
"""The groups whose items have two languages."""
# A name becomes part of a file's name.
BenchmarkName = Annotated[str, pydantic.Field(pattern=r"^\w[\w+-]{0,63}$")]


class Benchmark(Section):
    task: Annotated[TaskName, AnyCase]
    """How items are read and asked. `multiple_choice` has `id`, `prompt`, `choices` and `label`,
    as MuBench does."""
    group: Annotated[Group | None, AnyCase] = None
    """`cross_lingual` takes a question from one language and its choices from another, one of
    them English. Otherwise the group follows from the task."""
    data: str
    """The scored split: a file, a glob, `hub:OWNER/NAME/CONFIG:SPLIT` or `tfds:NAME:SPLIT`.
    `{lang}` stands for any code of a language, such as `de`, `deu_Latn` or `de_DE`."""
    references: str | None = added_later(None)
    """For translation, a file of references that is named otherwise than its sources, as WMT's
    are. `data` then holds the sources, and `{lang}` in both is the language besides English."""
    columns: Columns = added_later(())
    """Which columns or fields of `data` and `shots_from` hold what, such as
    `prompt=question,choices=a+b+c,label=gold`. evaluation.md lists each task's roles."""
    shots: NonNegativeInt = 0
    """Solved examples before each item."""
    shots_from: str | None = None
    """The pool of shots, written like `data`. If unset, the shots are held out of `data`."""
    seed: NonNegativeInt | None = None
    """Draws the shots at random; if unset they are the pool's first."""
    metric: Annotated[Literal["acc", "acc_norm"] | None, AnyCase] = None
    """`acc_norm` divides a choice's log-probability by its length. If unset, it is `acc_norm` for
    ARC, `hellaswag`, `mmlu` and `multiple_choice`, and `acc` for other questions."""
    languages: Annotated[tuple[Variant, ...], CommaSeparated] = ()
    """The languages that `data` has, English included; if unset, all that the task is published
    in. Those of the run, and English, are scored. A variant such as `zh-Hans` says which files
    to read for a run's `zh`."""
    directions: Directions = added_later("both")
    """For translation and `cross_lingual`, written like `mixture.pairs.directions`. They need not
    be ones that were trained."""
    limit: PositiveInt | None = None
    """Score only this many items of each language, from the start."""

    @property
    def reported_group(self) -> Group:
        if self.task == "translation" or self.task == "bits_per_byte":
            return self.task
        return "cross_lingual" if self.group == "cross_lingual" else "monolingual"

    @pydantic.model_validator(mode="after")
    def _fits_task(self) -> Self:
        if self.group not in (None, self.reported_group):
            raise ValueError(f"task {self.task} cannot be in group {self.group}; remove `group`")
        if self.task == "xnli" and self.group == "cross_lingual":
            raise ValueError("xnli scores whole sentences, so it cannot be cross_lingual")
        if self.task in LETTERED_TASKS and self.group == "cross_lingual":
            raise ValueError(f"{self.task} scores letters, so it cannot be cross_lingual")
        if self.references and self.task != "translation":
            raise ValueError(f"{self.task} has no references; remove `references`")
        is_one_way = self.directions in ("from_english", "to_english") or len(self.directions) == 1
        if self.references and not is_one_way:
            raise ValueError(
                "a file of references serves one direction; "
                "set `directions` to from_english, to_english or one such as de:fr"
            )
        if self.directions != "both" and self.reported_group not in DIRECTED:
            raise ValueError(f"{self.task} is asked in one language; remove `directions`")
        if self.metric and self.task in ("translation", "bits_per_byte"):
            raise ValueError(f"{self.task} has a metric of its own; remove `metric`")
        if self.task == "bits_per_byte" and self.shots:
            raise ValueError("bits_per_byte takes no shots; remove `shots`")
        return self


class EvaluationConfig(Section):
    benchmarks: dict[BenchmarkName, Benchmark] = {}
    """Benchmarks, by the name that the report shows."""
