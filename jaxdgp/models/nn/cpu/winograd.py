"""3 x 3 convolutions of stride 1 with up to a quarter of the multiplications.

Lavin and Gray, Fast Algorithms for Convolutional Neural Networks, 2016. Linear maps take a tile of
the image and the kernel to a few points, where the convolution is one product a point, and a third
takes the products back. Each map is a small matrix, so all of the work is matrix products.
"""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdgp.models.nn.cpu.rows import add_rows, materialise, take_rows

_TILE = 4
# These round less in float32 than the usual 0, 1, -1, 2, -2. Infinity is the sixth.
_POINTS = (0, 1, -1, 0.5, -2)
# With fewer tiles, transforming the kernel costs more than the products save.
_FEWEST_TILES = 16


def suits(x: Array, kernel: Array, stride: int, padding: int) -> bool:
    """Whether `convolve` computes this convolution, and faster than patches do."""
    count, height, width, _ = x.shape
    tiles = count * math.ceil(height / _TILE) * math.ceil(width / _TILE)
    fits = (len(kernel), stride, padding) == (3, 1, 1) and min(height, width) > 1
    return fits and tiles >= _FEWEST_TILES


@dataclasses.dataclass(frozen=True, eq=False)
class _Axis:
    """The algorithm along one side of the image.

    Attributes:
      from_image: ``[points, tile's inputs]``.
      from_kernel: ``[points, 3]``.
      to_output: ``[tile's outputs, points]``.
      pixels: ``[tile's inputs, tiles]`` places in the padded image.
    """

    from_image: np.ndarray
    from_kernel: np.ndarray
    to_output: np.ndarray
    pixels: np.ndarray
    padding: tuple[int, int] = (0, 0)


def _axis(side: int) -> _Axis:
    whole = np.arange(side)[:, None]
    if side == 2:
        # Karatsuba's trick: the two outputs share the middle tap's product.
        image, kernel = [[1, 1], [0, 1], [1, 0]], [[0, 1, 0], [0, -1, 1], [1, -1, 0]]
        return _Axis(np.array(image), np.array(kernel), np.array([[1, 1, 0], [1, 0, 1]]), whole)

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])

    from_image, to_output = np.linalg.inv(powers(_TILE + 2)).T, powers(_TILE).T
    if side <= _TILE:
        # One tile: dropping the columns that would meet the padding spares adding it.
        return _Axis(from_image[:, 1 : side + 1], powers(3), to_output[:side], whole)
    pixels = np.arange(_TILE + 2)[:, None] + np.arange(0, side, _TILE)
    return _Axis(from_image, powers(3), to_output, pixels, (1, 1 + -side % _TILE))


class _Plan:
    """The algorithm for images of one size: the product of those of its two sides."""

    def __init__(self, height: int, width: int) -> None:
        down, across = _axis(height), _axis(width)
        self.from_image = np.kron(down.from_image, across.from_image).astype(np.float32)
        self.from_kernel = np.kron(down.from_kernel, across.from_kernel).astype(np.float32)
        self.to_output = np.kron(down.to_output, across.to_output).astype(np.float32)
        self.points = len(self.from_image)
        self.tile = (len(down.to_output), len(across.to_output))
        self.tiles = (down.pixels.shape[1], across.pixels.shape[1])
        self.padding = (down.padding, across.padding)
        self.padded = (height + sum(down.padding), width + sum(across.padding))
        self.pixels = down.pixels[:, None, :, None] * self.padded[1] + across.pixels[:, None]


_plan = functools.cache(_Plan)


@jax.custom_vjp
def convolve(x: Array, kernel: Array) -> Array:
    """A 3 x 3 convolution that keeps the size of ``x``; see `jaxdgp.models.nn.ops.convolve`."""
    return _forward(x, kernel)[0]


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    count, height, width, inputs = x.shape
    plan = _plan(height, width)
    x = jnp.pad(x.transpose(1, 2, 0, 3), (*plan.padding, (0, 0), (0, 0)))
    x = materialise(x).reshape(-1, count * inputs)
    if plan.tiles != (1, 1):
        x = take_rows(x, plan.pixels)
    image = _mix(plan.from_image, x).reshape(plan.points, -1, inputs)
    weights = _mix(plan.from_kernel, kernel).reshape(plan.points, inputs, -1)
    y = _mix(plan.to_output, image @ weights).reshape(*plan.tile, *plan.tiles, count, -1)
    y = materialise(y.transpose(4, 2, 0, 3, 1, 5))
    y = y.reshape(count, plan.tiles[0] * plan.tile[0], -1, kernel.shape[-1])
    return y[:, :height, :width], (image, weights)


def _backward(saved: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    image, weights = saved
    count, height, width, outputs = slope.shape
    plan, inputs = _plan(height, width), image.shape[-1]
    (rows, columns), (tile_height, tile_width) = plan.tiles, plan.tile
    overhang = ((0, rows * tile_height - height), (0, columns * tile_width - width))
    slope = jnp.pad(materialise(slope), ((0, 0), *overhang, (0, 0)))
    slope = slope.reshape(count, rows, tile_height, columns, tile_width, outputs)
    slope = _mix(plan.to_output.T, materialise(slope.transpose(2, 4, 1, 3, 0, 5)))
    slope = slope.reshape(plan.points, -1, outputs)

    weights_slope = lax.dot_general(image, slope, (((1,), (1,)), ((0,), (0,))))
    kernel_slope = _mix(plan.from_kernel.T, weights_slope).reshape(3, 3, inputs, outputs)

    image_slope = lax.dot_general(slope, weights, (((2,), (2,)), ((0,), (0,))))
    x_slope = _mix(plan.from_image.T, image_slope)
    if plan.tiles != (1, 1):
        x_slope = x_slope.reshape(*plan.pixels.shape, -1)
        zeros = jnp.zeros((math.prod(plan.padded), *x_slope.shape[plan.pixels.ndim :]), "f4")
        x_slope = add_rows(zeros, x_slope, plan.pixels)
    (top, _), (left, _) = plan.padding
    x_slope = x_slope.reshape(*plan.padded, count, inputs)[top : top + height, left : left + width]
    return materialise(x_slope.transpose(2, 0, 1, 3)), kernel_slope


def _mix(matrix: np.ndarray, x: Array) -> Array:
    """A matrix applied to the leading axes of ``x``."""
    return matrix @ x.reshape(matrix.shape[1], -1)


convolve.defvjp(_forward, _backward)
