import functools

import jax
import numpy as np
import optax
import pytest

from parallel_lm.config import load_config
from parallel_lm.errors import UserError
from parallel_lm.mixtures.rows import row_from_samples
from parallel_lm.model.sharding import make_layout
from parallel_lm.training.optimizer import learning_rate, make_optimizer
from parallel_lm.training.start import new_state
from parallel_lm.training.step import abstract_batch, abstract_state, make_step
from tests.weights import random_weights

pytestmark = pytest.mark.usefixtures("unoptimized_code")


def setup(devices, *overrides):
    config = load_config("smoke", ["model.context=32", "train.rows=16", *overrides])
    return config, make_layout(config.devices, jax.devices()[:devices])


@functools.cache
def first_step(devices, *overrides):
    """The metrics, and the gradient as AdamW's first moment holds it. Rows differ in padding."""
    config, layout = setup(devices, "train.optimizer.clip_norm=1e9", *overrides)
    rng = np.random.default_rng(0)
    samples = [[rng.integers(4, 1024, n + 1), rng.integers(4, 1024, 9)] for n in range(16)]
    rows = [row_from_samples(row, 32, source=n % 2) for n, row in enumerate(samples)]
    old = new_state(config, layout, random_weights(config.model))
    new, metrics = make_step(config, layout, 2)(old, jax.tree.map(lambda *x: np.stack(x), *rows))
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(old["weights"])), "not donated"
    return jax.device_get((metrics, optax.tree.get(new["optimizer"], "mu")))


@pytest.mark.parametrize(
    ("devices", "overrides"),
    [
        (8, ""),
        (8, "devices.data=8"),
        (8, "devices.data=2 devices.remat=matmuls"),
        (8, "devices.tensor=2 devices.remat=attention"),
        (8, "devices.tensor=8"),
        (8, "devices.data=2 devices.tensor=2 devices.microbatches=2 devices.remat=full"),
        (1, "devices.microbatches=4"),
    ],
)
def test_loss_and_gradients_are_those_of_one_device(devices, overrides):
    found, expected = first_step(devices, *overrides.split()), first_step(1)
    for ours, plain in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, plain, atol=2e-5 * np.abs(plain).max())


def test_bfloat16_keeps_loss_and_weights_in_float32():
    (metrics, moments), (exact, _) = first_step(1, "devices.dtype=bfloat16"), first_step(1)
    assert {leaf.dtype for leaf in jax.tree.leaves((metrics["loss"], moments))} == {np.dtype("f4")}
    np.testing.assert_allclose(metrics["loss"], exact["loss"], rtol=1e-3)


def test_the_step_never_holds_a_batchs_logits():
    config, layout = setup(1, "model.vocab_size=131072", "train.rows=64")
    state, batch = abstract_state(config, layout), abstract_batch(config, layout)
    memory = make_step(config, layout, 1).lower(state, batch).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 4 * config.tokens_per_step * 131072 / 2


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_matrices_decay_and_norm_scales_do_not(optimizer):
    config, _ = setup(1, f"train.optimizer.name={optimizer}")
    weights, update = random_weights(config.model), make_optimizer(config)
    changes, _ = jax.jit(update.update)(
        optax.tree.zeros_like(weights), update.init(weights), weights
    )
    for path, change in jax.tree.leaves_with_path(changes):
        assert change.any() == ("norm" not in path[-1].key), path


def test_the_papers_schedule_warms_up_and_ends_at_a_tenth():
    config = load_config("setting4_standard")
    rate = learning_rate(config)
    assert rate(0) < 1e-6
    assert [rate(2000), rate(config.steps)] == pytest.approx([3e-4, 3e-5])
    assert rate(config.steps // 2 + 1) < rate(config.steps // 2 - 1)  # No restart for stage two.


def test_a_large_weight_that_would_be_copied_is_refused():
    config, layout = setup(8, "model={width: 2044, heads: 2, vocab_size: 4096}")
    with pytest.raises(UserError, match="would be copied"):
        abstract_state(config, layout)


def test_the_first_weights_follow_the_seed_and_neither_protocol_nor_mesh():
    runs = [(1, "mixture.protocol=standard"), (8, "mixture.protocol=split"), (1, "seed=1")]
    standard, split, other = (new_state(*setup(*run))["weights"]["embedding"] for run in runs)
    np.testing.assert_array_equal(standard, split)
    assert not np.array_equal(standard, other)
