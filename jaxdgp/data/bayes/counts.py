"""Maximum likelihood for a conditional table. The JAX functions map over seeds."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

# Changing one row takes 1 from one count and adds 1 to another.
COUNT_SENSITIVITY = 2.0


def table_row(inputs: Array, addresses: ArrayLike) -> Array:
    """Each one-hot input's row of a table. No matrix product: an accelerator would round it."""
    return jnp.sum(inputs * addresses, -1).astype(jnp.int32)


@functools.partial(jax.jit, static_argnums=3)
def count(inputs: Array, labels: Array, addresses: Array, shape: tuple[int, int]) -> Array:
    """``[combinations, classes]`` counts of one-hot ``inputs`` and their ``labels``."""
    return jnp.zeros(shape, jnp.int32).at[table_row(inputs, addresses), labels].add(1)


@jax.jit
def normalise(counts: Array) -> Array:
    """Each row's frequencies. A row without counts gets those of the whole table."""

    def shares(counts: Array, otherwise: Array | float) -> Array:
        total = counts.sum(-1, keepdims=True)
        return jnp.where(total > 0, counts / jnp.maximum(total, 1), otherwise)

    return shares(counts, shares(counts.sum(0), 1 / counts.shape[1]))


def laplace_counts(counts: np.ndarray, epsilon: float, rng: np.random.Generator) -> np.ndarray:
    """Counts that are ``epsilon``-differentially private when one row is changed.

    Empty cells get noise too. Rounding drops the low bits, which can betray a float's origin.
    """
    noise = np.rint(rng.laplace(0.0, COUNT_SENSITIVITY / epsilon, counts.shape))
    return np.maximum(counts + noise, 0).astype(np.float32)
