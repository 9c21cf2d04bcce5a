"""Convolution and pooling, written one way for a CPU and another for an accelerator."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdgp.models.cpu import pooled_convolution

# `with force_path("cpu" | "accelerator"):` overrides the backend's choice, and jit retraces.
force_path = jax.make_user_context(None)


def path() -> str:
    """Which way is in use: ``cpu`` or ``accelerator``. Both take the same weights."""
    return force_path.value or ("cpu" if jax.default_backend() == "cpu" else "accelerator")


def pooled_convolutions(x: Array, layers: Sequence[tuple[Array, Array]]) -> Array:
    """For each kernel and bias in turn: an unpadded convolution, ReLU and 2 x 2 max-pooling."""
    if path() == "cpu":
        return pooled_convolution.pooled_convolutions(x, layers)
    for kernel, bias in layers:
        x = jax.nn.relu(max_pool(convolve(x, kernel, 1, 0), 2, 2, 0) + bias)
    return x


def convolve(x: Array, kernel: Array, stride: int, padding: int) -> Array:
    return lax.conv_general_dilated(
        x, kernel, (stride,) * 2, [(padding,) * 2] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def max_pool(x: Array, size: int, stride: int, padding: int) -> Array:
    pads = ((0, 0), (padding,) * 2, (padding,) * 2, (0, 0))
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, size, size, 1), (1, stride, stride, 1), pads)
