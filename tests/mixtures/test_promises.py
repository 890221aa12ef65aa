"""Promises about the data, checked on the batches that the loader emits."""

import collections
import functools
import tracemalloc

import numpy as np
import pytest

from parallel_lm.mixtures.loader import batches_of, run_rows
from parallel_lm.mixtures.registry import freeze
from parallel_lm.tokens.store import Store, write_manifest
from parallel_lm.tokens.tokenizer import BOS_ID, EOS_ID
from tests.stores import CONTEXT, FIRST_DOCUMENT, FIRST_PAIR, numbered_shards, settings, tokenizer

PROTOCOLS = ["standard", "split", "unpaired", "discard"]
STAGES = (
    "mixture.stages=[{portion: 0.5, shares: {english: 1}},"
    " {portion: 0.5, shares: {non_english: 0.72, parallel: 0.28}}]"
)


@functools.cache
def emitted(store, protocol, *overrides, steps=500):
    """Each field as [step, row, ...], with each row's `part`."""
    config = settings(f"mixture.protocol={protocol}", *overrides, steps=steps)
    schedule = freeze(config, store)
    batches = list(batches_of(run_rows(config, store, schedule), config.train.rows))
    run = {name: np.stack([batch[name] for batch in batches]) for name in batches[0]}
    return run | {"part": np.array([task.part for task in schedule.tasks])[run["source"]]}


def sides_seen(run):
    """How many times each side of a pair ended."""
    ends = (run["targets"] == EOS_ID) | np.isin(run["targets"], tags())
    ids = run["inputs"][ends]
    return collections.Counter(ids[(ids >= FIRST_PAIR) & (ids < FIRST_DOCUMENT)].tolist())


def sides_present(run):
    ids = np.unique(run["targets"])
    return set(ids[(ids >= FIRST_PAIR) & (ids < FIRST_DOCUMENT)].tolist())


def tags():
    return [tokenizer().tag_id(code) for code in ("en", "de", "ja")]


def assert_exact_in_every_window(run, steps, targets):
    def windows(per_row):
        return np.convolve(per_row[steps].sum(axis=1), np.ones(1000), "valid")

    tokens = run["weights"].sum(axis=2)
    for part, target in zip(("english", "non_english", "parallel"), targets, strict=True):
        rows = run["part"] == part
        assert np.abs(windows(tokens * rows) / windows(tokens) - target).max() < 0.0025
        assert windows((CONTEXT - tokens) * rows).max() <= 0.005 * CONTEXT * windows(rows).min()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_shares_are_exact_over_any_thousand_steps(store, protocol):
    targets = (50 / 86, 36 / 86, 0) if protocol == "discard" else (0.5, 0.36, 0.14)
    assert_exact_in_every_window(emitted(store, protocol, steps=1200), slice(None), targets)


def test_each_stage_has_its_own_shares(store):
    run = emitted(store, "standard", STAGES, steps=2100)
    assert_exact_in_every_window(run, slice(1050), (1, 0, 0))
    assert_exact_in_every_window(run, slice(1050, None), (0, 0.72, 0.28))


@pytest.mark.parametrize("protocol", ["split", "unpaired"])
def test_only_the_parallel_rows_differ_between_runs(store, protocol):
    standard, other = emitted(store, "standard"), emitted(store, protocol)
    np.testing.assert_array_equal(standard["part"], other["part"])
    differs = (standard["targets"] != other["targets"]).any(axis=2)
    np.testing.assert_array_equal(differs, standard["part"] == "parallel")


@pytest.mark.parametrize("split_tags", ["false", "true"])
def test_standard_and_split_use_up_one_pool(store, split_tags):
    standard, split = (emitted(store, p, f"mixture.split_tags={split_tags}") for p in PROTOCOLS[:2])
    assert sides_present(standard) == sides_present(split)
    assert 1000 < len(sides_present(standard)) / 2 < store.pairs("de").samples / 2
    assert np.isin(split["targets"], tags()).any() == (split_tags == "true")
    assert np.mean(list(sides_seen(standard).values())) < 1.1


def test_another_seed_draws_another_pool(store):
    first, second = (sides_present(emitted(store, "standard", f"seed={n}")) for n in (0, 1))
    assert first != second


def test_unpaired_sees_one_side_of_each_pair_twice(store):
    run = emitted(store, "unpaired")
    sides = sides_present(run)
    assert sorted(side // 2 for side in sides) == sorted(
        {side // 2 for side in sides_present(emitted(store, "standard"))}
    )
    assert np.mean([side % 2 for side in sides]) == pytest.approx(0.5, abs=0.05)
    assert np.mean([times == 2 for times in sides_seen(run).values()]) > 0.85


def test_a_pair_is_whole_and_tagged_with_either_side_first(store):
    run, (english, *others), english_first = emitted(store, "standard"), tags(), []
    parallel = run["part"] == "parallel"
    for targets, segments in zip(
        run["targets"][parallel], run["segment_ids"][parallel], strict=True
    ):
        for segment in range(1, segments.max() + 1):
            sample = list(dict.fromkeys(targets[segments == segment].tolist()))
            first_tag, first, second_tag, second, end = sample
            sides = {first_tag: first, second_tag: second}
            english_id = sides.pop(english)
            ((other_tag, other_id),) = sides.items()
            assert (english_id % 2, other_id, end) == (0, english_id + 1, EOS_ID)
            assert other_tag in others
            english_first.append(first_tag == english)
    assert np.mean(english_first) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("protocol", PROTOCOLS[:3])
def test_targets_and_positions_stay_inside_a_sample(store, protocol):
    run = emitted(store, protocol)
    real = run["segment_ids"][..., 1:] > 0
    goes_on = real & (run["segment_ids"][..., 1:] == run["segment_ids"][..., :-1])
    previous_target, begins = run["targets"][..., :-1], real & ~goes_on
    np.testing.assert_array_equal(run["inputs"][..., 1:][goes_on], previous_target[goes_on])
    np.testing.assert_array_equal(begins, real & (previous_target == EOS_ID))
    assert set(run["inputs"][..., 1:][begins]) == {BOS_ID}
    assert set(np.diff(run["positions"])[goes_on]) == {1}
    assert set(run["positions"][..., 1:][begins]) == set(run["positions"][..., 0].flat) == {0}
    np.testing.assert_array_equal(run["weights"], run["segment_ids"] > 0)


def test_the_sides_of_a_split_pair_land_in_unrelated_steps(store):
    targets = emitted(store, "split")["targets"]
    ids, first_places = np.unique(targets, return_index=True)
    steps = first_places[(ids >= FIRST_PAIR) & (ids < FIRST_DOCUMENT)] // targets[0].size
    english, other = steps.reshape(-1, 2).T
    assert abs(np.corrcoef(english, other)[0, 1]) < 0.2
    assert np.mean(english == other) < 0.02


@pytest.mark.parametrize("protocol", PROTOCOLS[:3])
@pytest.mark.parametrize("hosts", [1, 2, 4])
def test_any_hosts_starting_at_any_step_see_the_same_batches(store, protocol, hosts):
    unbroken = emitted(store, protocol, steps=1200)  # Several epochs of every text.
    config = settings(f"mixture.protocol={protocol}", steps=1200)
    share = config.train.rows // hosts
    for step in np.random.default_rng(hosts).integers(1190, size=4).tolist():
        for host in range(hosts):
            own = range(host * share, (host + 1) * share)
            rows = run_rows(config, store, freeze(config, store))
            batches = batches_of(rows, config.train.rows, step, own)
            for offset, batch in zip(range(10), batches, strict=False):
                for name, values in batch.items():
                    np.testing.assert_array_equal(values, unbroken[name][step + offset, own])


def test_a_billion_samples_open_and_seek_in_little_memory(tmp_path):
    shards = numbered_shards(tmp_path, 20_000)
    large = max(shards, key=lambda shard: shard.samples)
    copies = [large] * (10**9 // large.samples + 1)
    write_manifest(tmp_path, tokenizer(), CONTEXT, [*shards, *copies])
    tokenizer().save(tmp_path)
    config = settings(
        "mixture.protocol=split", "mixture.split_tags=true", steps=3_000_000, rows=1024
    )
    tracemalloc.start()
    try:
        store = Store(tmp_path)
        rows = run_rows(config, store, freeze(config, store))
        (last,) = batches_of(rows, 1024, config.steps - 1, range(64))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert store.pairs("de").samples > 10**9
    assert last["weights"].mean() > 0.99
    assert peak < 300 * 2**20  # For 100,000 shards. A byte for each sample would be far more.
