"""Keeps XLA from fusing where, on a CPU, that repeats work or spoils vectorisation."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def materialise(x: Array) -> Array:
    """``x``, computed once and stored before anything reads it.

    XLA drops `jax.lax.optimization_barrier` before it fuses for a CPU, but it never fuses across a
    scatter. This one adds two zeros in place; a single one would be rewritten as a slice update.
    """
    axes = lax.ScatterDimensionNumbers(tuple(range(1, x.ndim + 1)), (), (0,))
    zeros = jnp.zeros((2,) + (1,) * x.ndim, x.dtype)
    return lax.scatter_add(x, np.zeros((2, 1), np.int32), zeros, axes, mode="promise_in_bounds")
