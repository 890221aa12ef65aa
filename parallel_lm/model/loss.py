"""Cross-entropy that holds the logits of only a slice of the vocabulary at a time.

Slicing the vocabulary, not the tokens, also means that no device ever gathers the whole output
table or holds its whole gradient. T counts tokens, S a slice's ids, and N the slices.
"""

import math

import jax
import jax.numpy as jnp

from parallel_lm.model.products import matmul
from parallel_lm.model.sharding import Layout

_LARGEST_SLICE = 8192
_FEWEST_SLICES = 4
_MOST_KEPT_LOGITS = 2**25


def slice_size(vocab_size: int) -> int:
    return min(_LARGEST_SLICE, math.ceil(vocab_size / _FEWEST_SLICES))


def training_losses(
    hidden_BLD: jax.Array, table_VD: jax.Array, targets_BL: jax.Array, layout: Layout
) -> jax.Array:
    """As `token_losses`, whose gradient computes the logits again. Few logits are kept instead."""
    is_small = targets_BL.size * len(table_VD) <= _MOST_KEPT_LOGITS
    if not (is_small and layout.mesh.size == 1 and layout.dtype == jnp.float32):
        return token_losses(hidden_BLD, table_VD, targets_BL, layout)
    logits_TV = matmul(hidden_BLD.reshape(targets_BL.size, -1), table_VD.T, layout)
    totals_BL = jax.nn.logsumexp(logits_TV, axis=-1).reshape(targets_BL.shape)
    return totals_BL - (hidden_BLD * table_VD[targets_BL]).sum(axis=-1)


def token_losses(
    hidden_BLD: jax.Array, table_VD: jax.Array, targets_BL: jax.Array, layout: Layout
) -> jax.Array:
    vocab_size, width = table_VD.shape
    size = slice_size(vocab_size)
    slices_NSD = jnp.pad(table_VD, ((0, -vocab_size % size), (0, 0))).reshape(-1, size, width)
    exact_TD = hidden_BLD.reshape(-1, width).astype(jnp.float32)  # Its gradient sums over slices.

    def one_slice(inputs: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        table_SD, first_id = inputs
        logits_TS = jnp.einsum(
            "td,sd->ts",
            exact_TD.astype(layout.dtype),
            table_SD.astype(layout.dtype),
            preferred_element_type=jnp.float32,
        )
        logits_TS = layout.constrain(logits_TS, "batch", "logits")
        ids_S = first_id + jnp.arange(size)
        target_T = jnp.where(ids_S == targets_BL.reshape(-1, 1), logits_TS, 0).sum(axis=-1)
        if vocab_size % size:
            logits_TS = jnp.where(ids_S < vocab_size, logits_TS, -jnp.inf)
        return jax.nn.logsumexp(logits_TS, axis=-1), target_T

    first_ids_N = jnp.arange(0, vocab_size, size)
    recomputed = jax.checkpoint(one_slice, prevent_cse=False)
    totals_NT, targets_NT = jax.lax.map(recomputed, (slices_NSD, first_ids_N))
    losses_T = jax.nn.logsumexp(totals_NT, axis=0) - targets_NT.sum(axis=0)
    return losses_T.reshape(targets_BL.shape)
