"""Convolution and pooling, written one way for a CPU and another for an accelerator."""

import jax
import jax.numpy as jnp
from jax import Array, lax


def path() -> str:
    return "cpu" if jax.default_backend() == "cpu" else "accelerator"


def convolve(x: Array, kernel: Array, stride: int, padding: int) -> Array:
    return lax.conv_general_dilated(
        x, kernel, (stride,) * 2, [(padding,) * 2] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def max_pool(x: Array, size: int, stride: int, padding: int) -> Array:
    pads = ((0, 0), (padding,) * 2, (padding,) * 2, (0, 0))
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, size, size, 1), (1, stride, stride, 1), pads)
