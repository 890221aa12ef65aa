"""Token stores in which every sample is one id repeated, so that a row shows what it holds."""

import functools
import itertools

import numpy as np

from parallel_lm.config import load_config
from parallel_lm.tokens.lists import Coding, PairList, TextList
from parallel_lm.tokens.shards import ShardWriter
from parallel_lm.tokens.store import Store, write_manifest
from parallel_lm.tokens.tokenizer_training import train_tokenizer

CONTEXT = 128
FIRST_PAIR, FIRST_DOCUMENT = 1000, 60_000  # A pair's English side is even, and its other side + 1.


@functools.cache
def tokenizer():
    return train_tokenizer(["the quick brown fox jumps over the lazy dog"] * 9, 320, ["de", "ja"])


def numbered_shards(folder, pairs=6000):
    """Two shards of everything. Japanese has half the pairs of German, and longer documents."""
    rng, coding = np.random.default_rng(0), Coding.of(tokenizer())
    pair_ids, document_ids = itertools.count(FIRST_PAIR, 2), itertools.count(FIRST_DOCUMENT)
    shards = []
    for part in range(2):
        for code, longest in (("en", 300), ("de", 100), ("ja", 300)):
            texts = [[next(document_ids)] * n for n in rng.integers(1, longest, 200)]
            write = ShardWriter(folder, f"text-{code}-{part}", coding)
            shards.append(write.documents("text", code, TextList.of(texts, coding)))
        for code, count in (("de", pairs // 2), ("ja", pairs // 4)):
            lengths = zip(rng.integers(1, 20, (count, 2)), pair_ids, strict=False)
            sides = [([id_] * m, [id_ + 1] * n) for (m, n), id_ in lengths]
            write = ShardWriter(folder, f"pairs-{code}-{part}", coding)
            shards.append(write.pairs("pairs", code, PairList.of(sides, coding), CONTEXT))
    return shards


def numbered_store(folder):
    write_manifest(folder, tokenizer(), CONTEXT, numbered_shards(folder))
    tokenizer().save(folder)
    return Store(folder)


def settings(*overrides, steps=500, rows=4):
    return load_config(
        "smoke",
        [
            "languages=de,ja",
            "mixture.shares={english: 0.5, non_english: 0.36, parallel: 0.14}",
            "mixture.split_tags=false",
            f"train.rows={rows}",
            f"train.tokens={steps * rows * CONTEXT}",
            *overrides,
        ],
    )
