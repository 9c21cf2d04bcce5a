"""Examples that are mixed across domains, and their cross-entropy."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdgp.methods.losses.classification import masked_mean


class Mixture(NamedTuple):
    """Which examples to mix, within each row.

    Attributes:
      partners: ``[domains]`` the domain that is mixed into each.
      shares: ``[rows, domains]`` how much of each example stays its own.
    """

    partners: Array
    shares: Array


def draw_mixture(key: Array, mask: Array, alpha: Array | float) -> Mixture:
    """Puts the domains in a random ring, and gives each pair a share from Beta(alpha, alpha).

    An example whose partner is false in the ``[rows, domains]`` mask stays as it is.
    """
    ring_key, share_key = jax.random.split(key)
    ring = jax.random.permutation(ring_key, mask.shape[1])
    partners = jnp.roll(ring, -1)[jnp.argsort(ring)]
    shares = jax.random.beta(share_key, alpha, alpha, ring.shape)
    return Mixture(partners, jnp.where(jnp.take(mask, partners, 1), shares, 1.0))


def mix(values: Array, mixture: Mixture) -> Array:
    """The mixed examples of ``[rows, domains, ...]`` values."""
    shares = jnp.expand_dims(mixture.shares, range(2, values.ndim))
    return shares * values + (1 - shares) * jnp.take(values, mixture.partners, 1)


def mixed_cross_entropy(logits: Array, labels: Array, mask: Array, mixture: Mixture) -> Array:
    """Mean cross-entropy of mixed examples' ``logits`` with their labels, mixed alike."""
    targets = mix(jax.nn.one_hot(labels, logits.shape[-1]), mixture)
    return masked_mean(-jnp.sum(targets * jax.nn.log_softmax(logits), -1), mask)
