"""Any convolution, as its patches times its kernel."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdgp.models.nn.cpu.rows import materialise

_TRUSTED = "promise_in_bounds"


def convolve(x: Array, kernel: Array, stride: int, padding: int) -> Array:
    """See `jaxdgp.models.nn.ops.convolve`."""
    if len(kernel) == 1 and padding == 0:
        x = x[:, ::stride, ::stride]
        return (x.reshape(-1, x.shape[-1]) @ kernel[0, 0]).reshape(*x.shape[:3], -1)
    down, rows = _live_taps(x.shape[1], len(kernel), stride, padding)
    across, columns = _live_taps(x.shape[2], len(kernel), stride, padding)
    x = jnp.pad(x, ((0, 0), rows, columns, (0, 0)))
    return _unpadded(stride, x, kernel[down, across])


def _live_taps(side: int, size: int, stride: int, padding: int) -> tuple[slice, tuple[int, int]]:
    """Along one axis, the taps that ever see the image, and the padding that those need.

    On the 1 x 1 maps of a small ResNet, eight taps of nine see only zeros.
    """
    last = (side + 2 * padding - size) // stride * stride - padding
    first_tap, end_tap = max(0, -last), min(size, side + padding)
    return slice(first_tap, end_tap), (padding - first_tap, max(0, last + end_tap - side))


def _starts(shape: tuple[int, ...], kernel: Array, stride: int) -> Array:
    """``[n, rows, columns, taps down]``: where each line of each patch starts in a flat image."""
    count, height, width, channels = shape
    rows = np.arange(0, height - kernel.shape[0] + 1, stride)
    columns = np.arange(0, width - kernel.shape[1] + 1, stride)
    y, x, down = np.ix_(rows, columns, np.arange(kernel.shape[0]))
    within = (((y + down) * width + x) * channels).astype(np.int32)
    return jnp.arange(count).reshape(-1, 1, 1, 1) * (height * width * channels) + within


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _unpadded(stride: int, x: Array, kernel: Array) -> Array:
    return _forward(stride, x, kernel)[0]


def _forward(stride: int, x: Array, kernel: Array) -> tuple[Array, tuple[Array, ...]]:
    starts, weights = _starts(x.shape, kernel, stride), kernel.reshape(-1, kernel.shape[-1])
    lines = lax.gather(
        materialise(x).ravel(),
        starts.reshape(-1, 1),
        lax.GatherDimensionNumbers((1,), (), (0,)),
        (len(weights) // len(kernel),),
        mode=_TRUSTED,
    )
    patches = materialise(lines).reshape(-1, len(weights))
    return (patches @ weights).reshape(*starts.shape[:3], -1), (x, kernel, patches)


def _backward(stride: int, saved: tuple[Array, ...], slope: Array) -> tuple[Array, Array]:
    x, kernel, patches = saved
    starts = _starts(x.shape, kernel, stride)
    slope = slope.reshape(len(patches), -1)
    x_slope = lax.scatter_add(
        jnp.zeros(x.size, x.dtype),
        starts.reshape(-1, 1),
        (slope @ kernel.reshape(-1, kernel.shape[-1]).T).reshape(starts.size, -1),
        lax.ScatterDimensionNumbers((1,), (), (0,)),
        mode=_TRUSTED,
    )
    return x_slope.reshape(x.shape), (patches.T @ slope).reshape(kernel.shape)


_unpadded.defvjp(_forward, _backward)
