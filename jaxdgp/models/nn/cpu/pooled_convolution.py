"""Convolution, ReLU and 2 x 2 max-pooling in one, for layers with few channels.

One to sixteen channels do not fill a vector register, so examples go on the last axis instead: an
activation is ``[channels * height * width, examples]``, and a patch is a choice of whole rows. The
four outputs under a pooling window share one patch, a pixel larger than the kernel, and one
matrix product gives all four. The patches are taken a band of the image at a time, and again for
the gradient, so that they never leave a core's cache.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdgp.models.nn.cpu.rows import add_rows, materialise, take_rows

Map = tuple[int, int]  # Height and width.
_TRUSTED = "promise_in_bounds"
_CELLS_A_BAND = 2**17


def pooled_convolutions(x: Array, layers: Sequence[tuple[Array, Array]]) -> Array:
    """See `jaxdgp.models.nn.ops.pooled_convolutions`."""
    count, height, width, _ = x.shape
    shape = (height, width)
    # A transpose with nothing fused into it is several times faster.
    x = materialise(materialise(x.transpose(0, 3, 1, 2).reshape(count, -1)).T)
    for kernel, bias in layers:
        x = _layer(shape, x, kernel, bias)
        shape = _pooled(shape, len(kernel))
    return x.reshape(-1, *shape, count).transpose(3, 1, 2, 0)


def _pooled(shape: Map, size: int) -> Map:
    return (shape[0] - size + 1) // 2, (shape[1] - size + 1) // 2


def _patch_rows(shape: Map, kernel: Array, count: int) -> np.ndarray:
    """``[bands, patch, pooled pixels]``: the input row for each place in a patch."""
    _, size, inputs, outputs = kernel.shape
    grid = (size + 1, size + 1, inputs, *_pooled(shape, size))
    down, across, channel, y, x = np.indices(grid, np.int32, sparse=True)
    rows = (channel * shape[0] + 2 * y + down) * shape[1] + 2 * x + across
    patch, pixels = math.prod(grid[:3]), math.prod(grid[3:])
    most = max(_CELLS_A_BAND // ((patch + 4 * outputs) * count), 1)
    width = max(each for each in range(1, most + 1) if pixels % each == 0)
    return rows.reshape(patch, -1, width).swapaxes(0, 1)


def _weight_places(size: int, inputs: int, outputs: int) -> np.ndarray:
    """``[4 * outputs, patch]`` indices into a flat kernel; one past its end stands for zero."""
    places = np.arange(size * size * inputs * outputs, dtype=np.int32).reshape(size, size, -1)
    corners = [
        np.pad(places, ((y, 1 - y), (x, 1 - x), (0, 0)), constant_values=places.size)
        for y, x in np.ndindex(2, 2)
    ]
    return np.concatenate([corner.reshape(-1, outputs).T for corner in corners])


def _spread(kernel: Array, places: np.ndarray) -> Array:
    return jnp.append(kernel, 0).at[places].get(mode=_TRUSTED, wrap_negative_indices=False)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _layer(shape: Map, x: Array, kernel: Array, bias: Array) -> Array:
    return _forward(shape, x, kernel, bias)[0]


def _forward(shape: Map, x: Array, kernel: Array, bias: Array) -> tuple[Array, tuple[Array, ...]]:
    _, size, inputs, outputs = kernel.shape
    weights = _spread(kernel, _weight_places(size, inputs, outputs))

    def band(rows: Array) -> tuple[Array, Array]:
        corners = (weights @ take_rows(x, rows).reshape(len(rows), -1)).reshape(4, outputs, -1)
        best = jnp.maximum(jnp.maximum(corners[0], corners[1]), jnp.maximum(corners[2], corners[3]))
        y = jnp.maximum(best + bias[:, None], 0)
        # Signs in place of comparisons, which compile to branches that the CPU cannot predict.
        lost = [jnp.sign(best - corners[corner]) for corner in range(3)]
        # The first of the best corners, counted from 1, or 0 where the ReLU is off.
        winner = jnp.sign(y) * (1 + lost[0] * (1 + lost[1] * (1 + lost[2])))
        return materialise(y), materialise(winner)

    y, winner = lax.map(band, _patch_rows(shape, kernel, x.shape[1]))
    return materialise(y.swapaxes(0, 1)).reshape(-1, x.shape[1]), (x, kernel, winner)


def _backward(shape: Map, saved: tuple[Array, ...], slope: Array) -> tuple[Array, Array, Array]:
    x, kernel, winner = saved
    _, size, inputs, outputs = kernel.shape
    places = _weight_places(size, inputs, outputs).T
    weights, corners = _spread(kernel, places), np.arange(1, 5, dtype="f4")[:, None, None]
    slope = materialise(slope.reshape(outputs, len(winner), -1).swapaxes(0, 1))

    def band(sums: tuple[Array, Array], own: Any) -> tuple[tuple[Array, Array], None]:
        rows, winner, slope = own
        won = jnp.maximum(1 - jnp.abs(materialise(winner) - corners), 0)
        by_corner = materialise(won * materialise(slope)).reshape(4 * outputs, -1)
        patches = take_rows(x, rows).reshape(len(rows), -1)
        of_weights = lax.dot_general(patches, by_corner, (((1,), (1,)), ((), ())))
        of_patches = (weights @ by_corner).reshape(*rows.shape, -1)
        return (add_rows(sums[0], of_patches, rows), sums[1] + of_weights), None

    start = jnp.zeros_like(x), jnp.zeros_like(weights)
    rows = _patch_rows(shape, kernel, x.shape[1])
    (x_slope, weight_slopes), _ = lax.scan(band, start, (rows, winner, slope))
    zeros = jnp.zeros(kernel.size + 1, kernel.dtype)
    kernel_slope = zeros.at[places].add(weight_slopes, mode=_TRUSTED, wrap_negative_indices=False)
    bias_slope = (slope * jnp.sign(winner)).sum(2).sum(0)
    return x_slope, kernel_slope[:-1].reshape(kernel.shape), bias_slope


_layer.defvjp(_forward, _backward)
