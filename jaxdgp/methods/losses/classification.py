"""Cross-entropy and the size of the logits, over a batch whose slots may be masked."""

import jax
import jax.numpy as jnp
from jax import Array


def masked_mean(values: Array, mask: Array | None = None, axis: int | None = None) -> Array:
    """The mean of the values where ``mask`` is true, and 0 where there are none."""
    if mask is None:
        return jnp.mean(values, axis)
    return jnp.sum(jnp.where(mask, values, 0.0), axis) / jnp.maximum(jnp.sum(mask, axis), 1)


def cross_entropy(
    logits: Array, labels: Array, mask: Array | None = None, axis: int | None = None
) -> Array:
    """Mean softmax cross-entropy.

    Args:
      logits: ``[..., classes]``.
      labels: ``[...]`` integer classes.
      mask: ``[...]``, false for examples to leave out.
      axis: the axis to average over, or None for all. With ``[rows, domains, classes]`` logits,
        0 gives each domain's risk.
    """
    is_label = labels[..., None] == jnp.arange(logits.shape[-1])
    losses = -jnp.sum(jnp.where(is_label, jax.nn.log_softmax(logits), 0.0), -1)
    return masked_mean(losses, mask, axis)


def logit_penalty(logits: Array, mask: Array | None = None) -> Array:
    """The penalty of spectral decoupling (Pezeshki et al., 2021): the mean squared logit."""
    return masked_mean(jnp.mean(logits**2, -1), mask)
