"""Convolution, ReLU and 2 x 2 max-pooling in one, for layers with few channels.

One to sixteen channels do not fill a vector register, so examples go on the last axis instead: an
activation is ``[channels * height * width, examples]``, and a patch is a choice of whole rows. The
four outputs under a pooling window share one patch, a pixel larger than the kernel, and one
matrix product gives all four.
"""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdgp.models.nn.cpu.rows import add_rows, materialise, take_rows

Map = tuple[int, int]  # Height and width.
_TRUSTED = "promise_in_bounds"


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


def _patch_rows(shape: Map, size: int, channels: int) -> np.ndarray:
    """The input row for each place in a patch and each pooled pixel."""
    grid = (size + 1, size + 1, channels, *_pooled(shape, size))
    down, across, channel, y, x = np.indices(grid, np.int32, sparse=True)
    return (channel * shape[0] + 2 * y + down) * shape[1] + 2 * x + across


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
    count = x.shape[1]
    weights = _spread(kernel, _weight_places(size, inputs, outputs))
    patches = take_rows(x, _patch_rows(shape, size, inputs)).reshape(weights.shape[1], -1)
    corners = (weights @ patches).reshape(4, outputs, -1)
    best = jnp.maximum(jnp.maximum(corners[0], corners[1]), jnp.maximum(corners[2], corners[3]))
    y = materialise(jnp.maximum(best + bias[:, None], 0))
    return y.reshape(-1, count), (kernel, patches, corners, best, y)


def _backward(shape: Map, saved: tuple[Array, ...], slope: Array) -> tuple[Array, Array, Array]:
    kernel, patches, corners, best, y = saved
    _, size, inputs, outputs = kernel.shape
    count = slope.shape[1]
    # Signs in place of comparisons, which compile to branches that the CPU cannot predict.
    slope = slope.reshape(y.shape) * jnp.sign(y)
    # Equal corners share the slope. They come from equal patches, as on a plain background, and
    # then the weights' gradients are those of giving it all to the first.
    ties = sum(1 + jnp.sign(corners[corner] - best) for corner in range(4))
    corner_slopes = ((1 + jnp.sign(corners - best)) * (slope / ties)).reshape(4 * outputs, -1)

    places = _weight_places(size, inputs, outputs).T
    weight_slopes = lax.dot_general(patches, corner_slopes, (((1,), (1,)), ((), ())))
    zeros = jnp.zeros(kernel.size + 1, kernel.dtype)
    kernel_slope = zeros.at[places].add(weight_slopes, mode=_TRUSTED, wrap_negative_indices=False)

    rows = _patch_rows(shape, size, inputs)
    patch_slopes = (_spread(kernel, places) @ corner_slopes).reshape(*rows.shape, count)
    x_slope = add_rows(patch_slopes, rows, inputs * math.prod(shape))
    return x_slope, kernel_slope[:-1].reshape(kernel.shape), slope.sum(1)


_layer.defvjp(_forward, _backward)
