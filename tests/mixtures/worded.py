"""A store of real words, in which each text begins with its language and number, like `de17`."""

import functools
import random
import re

import numpy as np

from parallel_lm.config import load_config
from parallel_lm.mixtures.loader import batches_of, run_rows
from parallel_lm.mixtures.registry import freeze
from parallel_lm.tokens.lists import NO_DOCUMENT, Coding, PairList, TextList
from parallel_lm.tokens.shards import Labels, ShardWriter
from parallel_lm.tokens.store import Store, write_manifest
from parallel_lm.tokens.tokenizer_training import train_tokenizer

CONTEXT = 256
NAMES = "{source_language}: {source}\n{target_language}: {target}"
LINES_PER_DOCUMENT = 100  # So a pair's number, without its last two digits, is its document's.
FIRST_OF_DOCUMENTS = 100_000
_WORDS = ["the", "dog", "sees", "a", "green", "house", "with", "water", "and", "children"]


def text(code, number):
    rng = random.Random(f"{code}{number}")
    return f"{code}{number} {' '.join(rng.choices(_WORDS, k=rng.randint(1, 9)))}."


def source_of(number):
    return "large" if number % 4 else "small"


def is_dropped(number):
    return number % 23 == 5


@functools.cache
def tokenizer():
    texts = [text(code, n) for code in ("en", "de", "fr") for n in range(99)]
    return train_tokenizer([*texts, *["English: German: French:"] * 50], 400, ["de", "fr"])


def worded_store(folder, words=None, context=CONTEXT):
    """Text and English pairs from two sources, and German-French pairs that are in documents."""
    words = words or tokenizer()
    coding, shards = Coding.of(words), []

    def texts(code, numbers):
        return TextList.of((words.encode(text(code, n)) for n in numbers), coding)

    def labels(prefix, numbers):
        return Labels.of([f"{source_of(n)}_{prefix}" for n in numbers])

    for code in ("en", "de", "fr"):
        numbers, write = range(50_000, 51_000), ShardWriter(folder, f"text-{code}", coding)
        shards.append(write.documents("text", code, texts(code, numbers), labels("text", numbers)))
    for code, numbers in (
        ("de", range(2000)),
        ("de", range(2000, 4000)),
        ("fr", range(4000, 6100)),
    ):
        lines = np.full(len(numbers), NO_DOCUMENT)
        pairs = PairList(texts("en", numbers), texts(code, numbers), lines)
        write = ShardWriter(folder, f"pairs-{numbers.start}", coding)
        shards.append(write.pairs("pairs", code, pairs, context, labels("pairs", numbers)))
    rng = random.Random(0)
    starts = range(FIRST_OF_DOCUMENTS, FIRST_OF_DOCUMENTS + 60_000, LINES_PER_DOCUMENT)
    lengths = [rng.choice([1, 1, 2, 2, 3, 3, 4, 5]) if n % 50 else 40 for n in range(len(starts))]
    numbers = [start + n for start, size in zip(starts, lengths, strict=True) for n in range(size)]
    dropped = np.array([(row, 0, 1) for row, n in enumerate(numbers) if is_dropped(n)])
    columns = {code: texts(code, numbers) for code in ("de", "fr")}
    write = ShardWriter(folder, "records", coding)
    shards.append(write.records("talks", columns, np.array(numbers), dropped))
    write_manifest(folder, words, context, shards)
    words.save(folder)
    return Store(folder)


def settings(*overrides, steps=1100):
    shares = "mixture.shares={english: 0.5, non_english: 0.3, parallel: 0.2}"
    size = [f"model.context={CONTEXT}", "train.rows=2", f"train.tokens={2 * steps * CONTEXT}"]
    return load_config(
        "smoke", ["languages=de,fr", shares, "mixture.split_tags=false", *size, *overrides]
    )


@functools.cache
def emitted(store, *overrides, steps=1100):
    """Each field as [step, row, ...], with each row's `part` and `task`."""
    config = settings(*overrides, steps=steps)
    schedule = freeze(config, store)
    batches = list(batches_of(run_rows(config, store, schedule), config.rows))
    run = {name: np.stack([batch[name] for batch in batches]) for name in batches[0]}
    labels = {"part": [t.part for t in schedule.tasks], "task": [t.name for t in schedule.tasks]}
    return run | {name: np.array(values)[run["source"]] for name, values in labels.items()}


def samples_of(run, part="parallel"):
    """The targets of each segment."""
    rows = run["part"] == part
    return [
        targets[segments == segment].tolist()
        for targets, segments in zip(run["targets"][rows], run["segment_ids"][rows], strict=True)
        for segment in range(1, segments.max() + 1)
    ]


def marks_in(sample, words=None):
    """The language and number of each text in a sample."""
    found = re.findall(r"(en|de|fr)(\d+) ", (words or tokenizer()).decode(sample))
    return [(code, int(number)) for code, number in found]
