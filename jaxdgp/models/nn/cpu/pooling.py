"""Max-pooling whose gradient goes straight to the pixel that won."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdgp.models.nn.cpu.rows import materialise


@jax.custom_vjp
def max_pool(x: Array) -> Array:
    """See `jaxdgp.models.nn.ops.max_pool`."""
    return _forward(x)[0]


def _forward(x: Array) -> tuple[Array, tuple[Array, Array]]:
    count, height, width, channels = x.shape
    rows, columns = (height + 1) // 2, (width + 1) // 2
    padding = ((0, 0), (1, 1 + height % 2), (1, 1 + width % 2), (0, 0))
    pairs = materialise(jnp.pad(x, padding, constant_values=-jnp.inf))
    pairs = pairs.reshape(count, rows + 1, 2, columns + 1, 2, channels)
    taps = [
        pairs[:, down // 2 : down // 2 + rows, down % 2, across // 2 :, across % 2][:, :, :columns]
        for down in range(3)
        for across in range(3)
    ]
    best = materialise(functools.reduce(jnp.maximum, taps))
    # The first tap that equals the best. Comparisons would compile to unpredictable branches.
    numbered = [number - len(taps) * jnp.sign(tap - best) for number, tap in enumerate(taps)]
    return best, (x, materialise(functools.reduce(jnp.minimum, numbered)))


def _backward(saved: tuple[Array, Array], slope: Array) -> tuple[Array]:
    x, winner = saved
    _, height, width, channels = x.shape
    example, row, column, channel = jnp.indices(slope.shape, sparse=True)
    winner = winner.astype(row.dtype)
    down = lax.div(winner, 3)
    row, column = 2 * row + down - 1, 2 * column + winner - 3 * down - 1
    places = materialise(((example * height + row) * width + column) * channels + channel)
    zeros, slope = jnp.zeros(x.size, x.dtype), materialise(slope).ravel()
    x_slope = zeros.at[places.ravel()].add(slope, mode="drop", wrap_negative_indices=False)
    return (x_slope.reshape(x.shape),)


max_pool.defvjp(_forward, _backward)
