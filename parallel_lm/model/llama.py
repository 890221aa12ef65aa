"""Llama, with the four options that make it Llama 3.1, Mistral, Qwen2 or Qwen3.

The options are `rope_scaling`, `head_dim`, `qkv_bias` and `qk_norm`. The suffix of a name gives its
shape: B rows, L length, D width, H query heads, G key-value heads, K head size, F the MLP's width,
and V vocabulary.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.ad_checkpoint import checkpoint_name

from parallel_lm.config.model import ModelConfig
from parallel_lm.model.products import matmul
from parallel_lm.model.sharding import Layout

# (q_BLHK, k_BLGK, v_BLGK, this layer's memory) -> (output_BLHK, what the layer should return).
# Queries arrive rotated and scaled. Training has no memory; inference keeps keys and values there.
Attend = Callable[[jax.Array, jax.Array, jax.Array, Any], tuple[jax.Array, Any]]
Rotation = tuple[jax.Array, jax.Array]

_KEPT_FOR_BACKWARD = {"matmuls": ("attention", "matmul"), "attention": ("attention",), "full": ()}
_LAYERS_WORTH_UNROLLING = range(2, 7)


def _matrix(rngs: nnx.Rngs, std: float, shape: tuple[int, int], *axes: str | None) -> nnx.Param:
    return nnx.Param(std * jax.random.normal(rngs.params(), shape), axes=axes)


def _scale(width: int) -> nnx.Param:
    return nnx.Param(jnp.ones(width), axes=(None,))


def _bias(width: int) -> nnx.Param:
    return nnx.Param(jnp.zeros(width), axes=("heads",))


def linear(x_BLD: jax.Array, weight_DF: jax.Array, layout: Layout) -> jax.Array:
    # Unless the input is flat, the CPU compiler makes slow transposed copies for the gradient.
    y_TF = matmul(x_BLD.reshape(-1, x_BLD.shape[-1]), weight_DF.astype(x_BLD.dtype), layout)
    return y_TF.reshape(*x_BLD.shape[:-1], -1)


def rms_norm(x_BLD: jax.Array, scale_D: jax.Array, epsilon: float) -> jax.Array:
    exact_BLD = x_BLD.astype(jnp.float32)
    inverse_BL1 = jax.lax.rsqrt(jnp.mean(exact_BLD**2, axis=-1, keepdims=True) + epsilon)
    return (exact_BLD * inverse_BL1 * scale_D).astype(x_BLD.dtype)


def rotation(positions_BL: jax.Array, config: ModelConfig) -> Rotation:
    """The angles are always float32, since bfloat16 cannot tell position 4,000 from 4,001."""
    exponents = jnp.arange(0, config.head_size, 2, dtype=jnp.float32) / config.head_size
    steps_per_radian = config.rope_theta**exponents
    if scaling := config.rope_scaling:
        turns = scaling.original_context / (2 * jnp.pi * steps_per_radian)
        low, high = scaling.low_freq_factor, scaling.high_freq_factor
        unscaled = jnp.clip((turns - low) / (high - low), 0, 1)
        steps_per_radian /= unscaled + (1 - unscaled) / scaling.factor
    angles = positions_BL[:, :, None, None].astype(jnp.float32) / steps_per_radian
    return jnp.cos(angles), jnp.sin(angles)


def rotate(x_BLHK: jax.Array, by: Rotation, scale: float = 1.0) -> jax.Array:
    """Pairs each feature with the one half a head away, as Hugging Face's weights do."""
    cos, sin = by[0] * scale, by[1] * scale
    first, second = jnp.split(x_BLHK.astype(jnp.float32), 2, axis=-1)
    rotated = jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)
    return rotated.astype(x_BLHK.dtype)


class Block(nnx.Module):
    def __init__(self, config: ModelConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        width, mlp = config.width, config.mlp_width
        q_width, kv_width = config.heads * config.head_size, config.groups * config.head_size
        std = config.init_std
        residual_std = std / (2 * config.layers) ** 0.5
        self.attention_norm = _scale(width)
        self.query = _matrix(rngs, std, (width, q_width), "embed", "heads")
        self.key = _matrix(rngs, std, (width, kv_width), "embed", "heads")
        self.value = _matrix(rngs, std, (width, kv_width), "embed", "heads")
        self.output = _matrix(rngs, residual_std, (q_width, width), "heads", "embed")
        self.mlp_norm = _scale(width)
        self.gate = _matrix(rngs, std, (width, mlp), "embed", "mlp")
        self.up = _matrix(rngs, std, (width, mlp), "embed", "mlp")
        self.down = _matrix(rngs, residual_std, (mlp, width), "mlp", "embed")
        # These draw no random numbers, so a seed gives the same matrices with and without them.
        if config.qkv_bias:
            self.query_bias = _bias(q_width)
            self.key_bias, self.value_bias = _bias(kv_width), _bias(kv_width)
        if config.qk_norm:
            self.query_norm, self.key_norm = _scale(config.head_size), _scale(config.head_size)

    def __call__(
        self, x_BLD: jax.Array, angles: Rotation, attend: Attend, layout: Layout, memory: Any
    ) -> tuple[jax.Array, Any]:
        def project(x: jax.Array, weight: nnx.Param, axis: str | None) -> jax.Array:
            y = layout.constrain(linear(x, weight[...], layout), "batch", None, axis)
            return checkpoint_name(y, "matmul")

        size, epsilon = self.config.head_size, self.config.norm_epsilon
        by_head = (*x_BLD.shape[:2], -1, size)
        normed_BLD = rms_norm(x_BLD, self.attention_norm[...], epsilon)
        qkv = [project(normed_BLD, w, "heads") for w in (self.query, self.key, self.value)]
        if self.config.qkv_bias:
            biases = (self.query_bias, self.key_bias, self.value_bias)
            qkv = [(x + bias[...]).astype(x.dtype) for x, bias in zip(qkv, biases, strict=True)]
        q_BLHK, k_BLGK, v_BLGK = (x.reshape(by_head) for x in qkv)
        if self.config.qk_norm:
            q_BLHK = rms_norm(q_BLHK, self.query_norm[...], epsilon)
            k_BLGK = rms_norm(k_BLGK, self.key_norm[...], epsilon)
        q_BLHK, k_BLGK = rotate(q_BLHK, angles, size**-0.5), rotate(k_BLGK, angles)
        attended_BLHK, memory = attend(q_BLHK, k_BLGK, v_BLGK, memory)
        x_BLD += project(attended_BLHK.reshape(*x_BLD.shape[:2], -1), self.output, None)

        normed_BLD = rms_norm(x_BLD, self.mlp_norm[...], epsilon)
        gate_BLF = jax.nn.silu(project(normed_BLD, self.gate, "mlp"))
        x_BLD += project(gate_BLF * project(normed_BLD, self.up, "mlp"), self.down, None)
        return x_BLD, memory


class Llama(nnx.Module):
    def __init__(self, config: ModelConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        table = (config.vocab_size, config.width)
        self.embedding = _matrix(rngs, config.init_std, table, None, "table_embed")
        # One Block whose every weight has a leading axis of layers.
        keys = jax.random.split(rngs.params(), config.layers)
        self.blocks = jax.vmap(lambda key: Block(config, nnx.Rngs(key)))(keys)
        self.final_norm = _scale(config.width)
        if not config.tied_embeddings:
            self.unembedding = _matrix(rngs, config.init_std, table, None, "table_embed")

    @property
    def output_table(self) -> jax.Array:
        """Logits are `hidden_BLD @ output_table.T`. Callers take only the ones they need."""
        return (self.embedding if self.config.tied_embeddings else self.unembedding)[...]

    def __call__(
        self,
        tokens_BL: jax.Array,
        positions_BL: jax.Array,
        attend: Attend,
        layout: Layout,
        memory: Any = None,
    ) -> tuple[jax.Array, Any]:
        """The final hidden states. `memory`, in and out, has a leading axis of layers."""
        angles = rotation(positions_BL, self.config)

        def layer(x_BLD: jax.Array, block_and_memory: tuple[Block, Any]) -> tuple[jax.Array, Any]:
            block, layer_memory = block_and_memory
            return block(x_BLD, angles, attend, layout, layer_memory)

        if layout.config.remat != "none":
            names = _KEPT_FOR_BACKWARD[layout.config.remat]
            policy = jax.checkpoint_policies.save_only_these_names(*names)
            layer = jax.checkpoint(layer, policy=policy, prevent_cse=False)
        x_BLD = layout.constrain(self.embedding[...][tokens_BL].astype(layout.dtype), "batch")
        # On a CPU, a loop's copies of activations cost a shallow model a sixth of its time.
        unroll = layout.platform == "cpu" and self.config.layers in _LAYERS_WORTH_UNROLLING
        x_BLD, memory = jax.lax.scan(layer, x_BLD, (self.blocks, memory), unroll=unroll)
        return rms_norm(x_BLD, self.final_norm[...], self.config.norm_epsilon), memory
