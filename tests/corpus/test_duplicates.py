import random
import string

import numpy as np
import pyarrow as pa
import pytest

from parallel_lm.config.corpus import CorpusConfig
from parallel_lm.corpus import shuffle
from parallel_lm.corpus.engine import open_engine
from parallel_lm.runtime.files import Path
from tests.corpus.corpora import (
    documents_in,
    outcomes,
    pairs_in,
    pairs_source,
    prepared,
    random_pairs,
)
from tests.readers.samples import lines

ONLY_REPEATS = {"cleaning": {"filters": "duplicate,benchmark"}, "shard_characters": 20_000}
PAIRS = list(dict.fromkeys(random_pairs(600)))


def pages(count, seed, words=200):
    rng = random.Random(seed)
    word = lambda: "".join(rng.choices(string.ascii_lowercase, k=6))  # noqa: E731
    return [" ".join(word() for _ in range(words)) for _ in range(count)]


def test_repeats_go_across_sources_and_shards(tmp_path):
    shouted = [(en.upper(), de.replace(".", " 1!")) for en, de in PAIRS[:100]]
    other_translation = (PAIRS[0][0], "Etwas ganz anderes.")
    sources = {
        "a": pairs_source(PAIRS + PAIRS[:50]),
        "b": pairs_source([*PAIRS[::-2], *shouted, other_translation]),
    }
    store = prepared(tmp_path, sources, **ONLY_REPEATS)
    kept = sorted(en.lower() for en, _ in pairs_in(store))
    assert kept == sorted(en for en, _ in [*PAIRS, other_translation])
    a, b = outcomes(store).values()
    assert (a["duplicate"], b["duplicate"]) == (50, len(PAIRS[::-2]))
    assert a["near_duplicate"] + b["near_duplicate"] == 100


def test_edited_copies_of_a_page_go_and_pages_that_share_a_footer_stay(tmp_path):
    originals = pages(60, seed=0)
    edited = [f"Posted today. {page[:500]} changed {page[507:]}" for page in originals]
    (footer,) = pages(1, seed=1, words=40)
    sources = {
        "pages": {"rows": originals, "languages": "de"},
        "mirror": {"rows": edited, "languages": "de"},
        "site": {"rows": [f"{page} {footer}" for page in pages(60, seed=2)], "languages": "de"},
    }
    kept = documents_in(prepared(tmp_path, sources, **ONLY_REPEATS), "de")
    assert sum(text.endswith(footer) for text in kept) == 60
    assert all(sum(text.endswith(page[-40:]) for text in kept) == 1 for page in originals)


def test_monolingual_text_never_holds_a_side_of_a_pair(tmp_path):
    rows = [(en.title(), de) for en, de in PAIRS]
    sources = {
        "pairs": pairs_source(PAIRS[:200]),
        "english": {"rows": rows, "columns": "en,skip"},
        "german": {"rows": rows, "columns": "skip,de"},
    }
    store = prepared(tmp_path, sources, **ONLY_REPEATS)
    assert sorted(pairs_in(store)) == sorted(PAIRS[:200])
    for side, code in enumerate(("en", "de")):
        assert sorted(documents_in(store, code)) == sorted(row[side] for row in rows[200:])
    assert outcomes(store)["german", "de"]["side_of_pair"] == 200


def test_scored_text_goes_wherever_it_stands_and_shots_stay(tmp_path):
    test, dev, others = pages(20, 0, words=12), pages(20, 1, words=12), pages(20, 2, words=12)
    for split, texts in (("test", test), ("dev", dev)):
        (tmp_path / f"{split}.en").write_text(lines([*texts, f"Short {split}."]))
        (tmp_path / f"{split}.de").write_text(lines([*(text[::-1] for text in texts), split]))
    benchmark = {
        "task": "translation",
        "data": f"{tmp_path}/test.{{lang}}",
        "shots_from": f"{tmp_path}/dev.{{lang}}",
        "limit": 3,
    }
    quoting = [f"{a}: “{b.upper()}” {a}" for a, b in zip(others, test, strict=True)]
    clean = [*dev, "A short test is no overlap."]
    sources = {
        "text": {"rows": [*quoting, "short test", *clean], "languages": "en"},
        "pairs": pairs_source([("Another source", test[0][::-1]), PAIRS[0]]),
    }
    evaluation = {"benchmarks": {"b": benchmark}}
    store = prepared(tmp_path, sources, evaluation=evaluation, **ONLY_REPEATS)
    assert sorted(documents_in(store, "en")) == sorted(clean)
    assert pairs_in(store) == [PAIRS[0]]


@pytest.mark.parametrize("seed", range(3))
def test_the_sort_on_disk_loses_nothing_over_several_passes(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(shuffle, "MAX_FILES_READ", 3)
    rng, schema = np.random.default_rng(seed), pa.schema({"key": pa.int64()})
    keys = [rng.integers(0, 500, rng.integers(0, 60)) for _ in range(20)]
    tables = [pa.table([part], schema) for part in keys]
    runs = [run for n, t in enumerate(tables) for run in shuffle.write_run(f"{tmp_path}/{n}", t)]
    edges = shuffle.even_edges(0, 500, int(rng.integers(1, 25)))
    with open_engine(CorpusConfig(), 0) as engine:
        buckets = shuffle.gather(engine, runs, edges, schema, Path(tmp_path))
    assert [bucket.start for bucket in buckets] == edges[:-1]
    assert max(len(bucket.paths) for bucket in buckets) <= 3
    found = np.concatenate([bucket.read(schema)["key"].to_numpy() for bucket in buckets])
    assert found.tolist() == sorted(np.concatenate(keys))
