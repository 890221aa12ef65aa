"""A model's weights as plain nested dictionaries, which Optax and Orbax work on."""

from typing import Any

import jax
from flax import nnx

from parallel_lm.config.model import ModelConfig
from parallel_lm.model.llama import Llama
from parallel_lm.model.sharding import Layout

Weights = dict[str, Any]


def initial_weights(config: ModelConfig, seed: int | jax.Array) -> Weights:
    return nnx.to_pure_dict(nnx.state(Llama(config, nnx.Rngs(jax.random.key(seed)))))


def _unallocated(config: ModelConfig) -> Llama:
    return jax.eval_shape(lambda: Llama(config, nnx.Rngs(0)))


def with_weights(config: ModelConfig, weights: Weights) -> Llama:
    graph, state = nnx.split(_unallocated(config))
    nnx.replace_by_pure_dict(state, weights)
    return nnx.merge(graph, state)


def abstract_weights(config: ModelConfig, layout: Layout) -> Weights:
    """The shape, type and sharding of every weight."""

    def describe(param: nnx.Param) -> jax.ShapeDtypeStruct:
        value = param.get_value()
        axes = (None,) * (value.ndim - len(param.axes)) + param.axes  # Layers are never cut.
        sharding = layout.sharding(value.shape, axes)
        return jax.ShapeDtypeStruct(value.shape, value.dtype, sharding=sharding)

    return nnx.to_pure_dict(nnx.state(_unallocated(config)), describe)
