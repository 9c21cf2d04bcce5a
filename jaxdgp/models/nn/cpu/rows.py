"""Moves whole rows of a matrix, which XLA compiles to plain copies."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Rows = np.ndarray | Array
_TRUSTED = "promise_in_bounds"


def materialise(x: Array) -> Array:
    """``x``, computed once and stored before anything reads it.

    XLA drops `jax.lax.optimization_barrier` before it fuses for a CPU, but it never fuses across a
    scatter. This one adds two zeros in place; a single one would be rewritten as a slice update.
    """
    axes = lax.ScatterDimensionNumbers(tuple(range(1, x.ndim + 1)), (), (0,))
    zeros = jnp.zeros((2,) + (1,) * x.ndim, x.dtype)
    return lax.scatter_add(x, np.zeros((2, 1), np.int32), zeros, axes, mode=_TRUSTED)


def take_rows(x: Array, rows: Rows) -> Array:
    """``x[rows]``, stored, for indices that are known to be in range."""
    axes = lax.GatherDimensionNumbers(tuple(range(1, x.ndim + 1)), (), (0,))
    taken = lax.gather(x, _column(rows), axes, (1, *x.shape[1:]), mode=_TRUSTED)
    return materialise(taken).reshape(*rows.shape, *x.shape[1:])


def add_rows(sums: Array, values: Array, rows: Rows) -> Array:
    """The transpose of `take_rows`: adds to each row of ``sums`` the values sent to it."""
    axes = lax.ScatterDimensionNumbers(tuple(range(1, sums.ndim + 1)), (), (0,))
    values = values.reshape(-1, 1, *sums.shape[1:])
    return lax.scatter_add(sums, _column(rows), values, axes, mode=_TRUSTED)


def _column(rows: Rows) -> Rows:
    return rows.astype(np.int32).reshape(-1, 1)


def by_device(function: Callable[..., Array], x: Array, *weights: Any) -> Array:
    """``function(x, *weights)``, for a function that folds the examples into other axes.

    That would stop XLA from sharding them, so each device's share is made a batch of its own.
    """
    shares = math.gcd(len(x), jax.device_count())
    if shares == 1:
        return function(x, *weights)
    y = jax.vmap(lambda share: function(share, *weights))(x.reshape(shares, -1, *x.shape[1:]))
    return y.reshape(len(x), *y.shape[2:])
