"""AdamW or Muon, with one learning-rate schedule across all of a run's stages."""

from typing import Any

import jax
import optax

from parallel_lm.config.components import RunConfig
from parallel_lm.model.weights import Weights


def learning_rate(config: RunConfig) -> optax.Schedule:
    settings = config.train.optimizer
    peak, warmup = settings.learning_rate, min(settings.warmup_steps, config.steps - 1)
    return optax.warmup_cosine_decay_schedule(
        peak / (warmup + 1), peak, warmup, config.steps, peak * settings.final_fraction
    )


def _matrices(weights: Weights) -> Any:
    # By name: stacked over layers, a norm's scale has two axes too.
    return jax.tree.map_with_path(lambda path, _: not path[-1].key.endswith("norm"), weights)


def _muon_or_adam(weights: Weights) -> Any:
    return jax.tree.map(lambda weight: "muon" if weight.ndim == 3 else "adam", weights)


def _layer_by_layer(weights: Weights) -> Any:
    axes = optax.contrib.MuonDimensionNumbers(reduction_axis=1, output_axis=2)
    return jax.tree.map(lambda _: axes, weights)


def make_optimizer(config: RunConfig) -> optax.GradientTransformation:
    settings = config.train.optimizer
    rate, decay = learning_rate(config), settings.weight_decay
    update = optax.adamw(rate, *settings.betas, weight_decay=decay, mask=_matrices)
    if settings.name == "muon":
        muon = optax.contrib.muon(
            rate, weight_decay=decay, muon_weight_dimension_numbers=_layer_by_layer
        )
        update = optax.partition({"muon": muon, "adam": update}, _muon_or_adam)
    return optax.chain(optax.clip_by_global_norm(settings.clip_norm), update)
