"""The invariance penalty of IRM."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdgp.methods.losses.classification import masked_mean


def irm_penalty(
    logits: Array, labels: Array, mask: Array | None = None, *, split_batch: bool = False
) -> Array:
    """IRMv1 penalty of one domain (Arjovsky et al., 2019).

    The squared slope of the mean cross-entropy in a scalar that multiplies the logits, at 1. It
    is zero when rescaling the classifier cannot help. One example's slope has the closed form
    ``sum_c (softmax(z)_c - [c = y]) z_c``, so no second derivative is taken.

    Args:
      logits: ``[n, classes]``.
      labels: ``[n]`` integer classes.
      mask: ``[n]``, false for examples to leave out.
      split_batch: multiply the slopes of the even and the odd rows instead of squaring one
        slope. That estimate is unbiased, and may be negative.
    """
    errors = jax.nn.softmax(logits) - jax.nn.one_hot(labels, logits.shape[-1])
    slopes = jnp.sum(errors * logits, -1)
    if not split_batch:
        return masked_mean(slopes, mask) ** 2
    kept = jnp.ones(len(labels), bool) if mask is None else mask
    even = jnp.arange(len(labels)) % 2 == 0
    return masked_mean(slopes, kept & even) * masked_mean(slopes, kept & ~even)
