import collections

import numpy as np
import pytest

from parallel_lm.mixtures.order import shuffled
from parallel_lm.mixtures.schedule import Schedule
from parallel_lm.mixtures.tasks import MixtureTask
from parallel_lm.tokens.packing import pack


@pytest.mark.parametrize("length", [1, 2, 3, 16, 17, 257, 1000, 4097])
def test_every_epoch_is_a_new_permutation(length):
    epochs = np.array([shuffled(n, length, seed=7) for n in range(2 * length)]).reshape(2, -1)
    np.testing.assert_array_equal(np.sort(epochs), [range(length)] * 2)
    assert length < 16 or (epochs[0] != epochs[1]).any()


def test_the_next_seed_is_not_the_next_epoch():
    assert [shuffled(n + 99, 99, 0) for n in range(99)] != [shuffled(n, 99, 1) for n in range(99)]


@pytest.mark.parametrize("seed", range(5))
def test_a_schedule_keeps_every_task_near_its_due_and_skips_no_row(seed):
    names = ["text_en", "text_de", "text_ja", "translated_de", "split_de", "standard_th"]
    weights = dict(zip(names, np.random.default_rng(seed).dirichlet([0.5] * 6), strict=True))
    schedule, taken = Schedule([{"steps": 300, "weights": weights}], 7), collections.Counter()
    for slot in range(len(schedule)):
        task, position = schedule[slot]
        assert position == taken[task]
        taken[task] += 1
        assert all(
            abs(taken[MixtureTask.named(n)] - w * (slot + 1)) < 2 for n, w in weights.items()
        )
    assert taken == schedule.rows


@pytest.mark.parametrize(("row_length", "mean"), [(128, 3.3), (4096, 3.5)])
def test_packing_places_each_sample_once_with_little_padding(row_length, mean):
    lengths = np.random.default_rng(0).lognormal(mean, 0.4, 30_000).astype(int).clip(5, row_length)
    rows = pack(lengths, row_length, seed=0)
    np.testing.assert_array_equal(np.sort(np.concatenate(rows)), np.arange(len(lengths)))
    assert max(lengths[row].sum() for row in rows) <= row_length
    assert lengths.sum() / (len(rows) * row_length) > 0.995
