import jax
import numpy as np
import pytest

from parallel_lm.config.components import RunConfig
from parallel_lm.training.optimizer import learning_rate, make_optimizer


def config_of(steps, **optimizer):
    optimizer = {"learning_rate": 1.0, "warmup_steps": 3, **optimizer}
    train = {"tokens": 8 * steps, "rows": 1, "optimizer": optimizer}
    return RunConfig(model={"context": 8}, train=train)


def rates(steps, **optimizer):
    return np.broadcast_to(learning_rate(config_of(steps, **optimizer))(np.arange(steps)), steps)


@pytest.mark.parametrize(
    ("steps", "settings", "expected"),
    [
        (7, {"schedule": "linear"}, [0.25, 0.5, 0.75, 1, 0.8, 0.6, 0.4]),
        (7, {"schedule": "wsd", "decay_fraction": 0.3}, [0.25, 0.5, 0.75, 1, 1, 1, 0.6]),
        (7, {"schedule": "wsd", "decay_fraction": 0.9}, [0.25, 0.5, 0.75, 1, 0.8, 0.6, 0.4]),
        (7, {"schedule": "wsd", "decay_fraction": 0}, [0.25, 0.5, 0.75, 1, 1, 1, 1]),
        (4, {"schedule": "linear", "warmup_steps": 0}, [1, 0.8, 0.6, 0.4]),
        (2, {"schedule": "wsd"}, [0.5, 1]),
        (1, {"schedule": "linear"}, [1]),
    ],
)
def test_schedules(steps, settings, expected):
    np.testing.assert_allclose(rates(steps, final_fraction=0.2, **settings), expected, rtol=1e-6)


def test_with_wsd_a_longer_run_has_the_same_rates_until_the_shorter_one_decays():
    short, long = (rates(steps, schedule="wsd", learning_rate=3e-4) for steps in (100, 1000))
    assert short[:80].tobytes() == long[:80].tobytes() and short[81] < long[81]


@pytest.mark.parametrize("name", ["adamw", "muon"])
def test_only_matrices_decay(name):
    shapes = {"query": (2, 4, 4), "query_bias": (2, 4), "query_norm": (2, 4)}
    weights = {key: np.ones(shape, np.float32) for key, shape in shapes.items()}
    optimizer, zeros = make_optimizer(config_of(9, name=name)), jax.tree.map(np.zeros_like, weights)
    updates, _ = jax.jit(optimizer.update)(zeros, optimizer.init(weights), weights)
    assert [key for key, update in updates.items() if update.any()] == ["query"]
