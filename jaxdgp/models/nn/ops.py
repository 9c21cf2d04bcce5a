"""Convolution and pooling: the one place that chooses between a CPU's way and an accelerator's.

Both ways take the same weights and agree within rounding, gradients included. Images are
``[n, height, width, channels]``, and kernels ``[size, size, inputs, outputs]``.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdgp.models.nn.cpu import patches, pooled_convolution, pooling, winograd
from jaxdgp.models.nn.cpu.rows import by_device, materialise

# The CPU's way indexes padded activations with 32-bit integers.
_MOST_ELEMENTS = 2**30

# `with force_path("cpu" | "accelerator"):` overrides the backend's choice, and jit retraces.
force_path = jax.make_user_context(None)


def path() -> str:
    """Which way is in use: ``cpu`` or ``accelerator``."""
    return force_path.value or ("cpu" if jax.default_backend() == "cpu" else "accelerator")


def compiler_options(threads: bool = True) -> dict[str, Any] | None:
    """For `jax.jit`. A CPU then uses its widest vectors, and without ``threads`` only one core."""
    if jax.default_backend() != "cpu":
        return None
    options = {"xla_cpu_prefer_vector_width": 512}
    return options if threads else options | {"xla_cpu_multi_thread_eigen": False}


def _takes_cpu_path(x: Array) -> bool:
    return path() == "cpu" and x.size <= _MOST_ELEMENTS


def _on_cpu(function: Callable[..., Array], x: Array, *weights: Any) -> Array:
    # XLA has no bfloat16 arithmetic on a CPU, and would convert around every operation.
    wide = jax.tree.map(lambda array: array.astype(jnp.float32), (x, *weights))
    return by_device(function, *wide).astype(x.dtype)


def stored(x: Array) -> Array:
    """``x``. A CPU computes it once, and not again inside each operation that reads it."""
    return materialise(x) if path() == "cpu" else x


def multiply(x: Array, kernel: Array) -> Array:
    """``x @ kernel``. For a narrow head on a CPU, the gradient then transposes no input."""
    if path() != "cpu" or x.ndim != 2 or len(x) == 1 or kernel.shape[0] < 12 * kernel.shape[1]:
        return x @ kernel
    across = lax.optimization_barrier(kernel.T)
    return lax.optimization_barrier(lax.dot_general(across, x, (((1,), (1,)), ((), ())))).T


# Jitted so that layers of one shape are traced once.
@functools.partial(jax.jit, static_argnums=(2, 3))
def convolve(x: Array, kernel: Array, stride: int, padding: int) -> Array:
    """A convolution, with ``padding`` zeros on each side."""
    if not _takes_cpu_path(x):
        layout = ("NHWC", "HWIO", "NHWC")
        pads = [(padding, padding)] * 2
        return lax.conv_general_dilated(x, kernel, (stride, stride), pads, dimension_numbers=layout)
    if winograd.suits(x, kernel, stride, padding):
        return _on_cpu(winograd.convolve, x, kernel)
    return _on_cpu(functools.partial(patches.convolve, stride=stride, padding=padding), x, kernel)


def max_pool(x: Array) -> Array:
    """The largest of each 3 x 3 window, with a stride of 2 and a pixel of padding."""
    return _on_cpu(pooling.max_pool, x) if _takes_cpu_path(x) else _window_maximum(x, 3, 1)


def average_pool(x: Array) -> Array:
    """The mean of each 2 x 2 block. An odd last row or column is dropped."""
    count, height, width, channels = x.shape
    x = x[:, : height // 2 * 2, : width // 2 * 2]
    return x.reshape(count, height // 2, 2, width // 2, 2, channels).mean((2, 4))


@jax.jit
def pooled_convolutions(x: Array, layers: Sequence[tuple[Array, Array]]) -> Array:
    """For each kernel and bias in turn: an unpadded convolution, ReLU and 2 x 2 max-pooling."""
    if _takes_cpu_path(x):
        return _on_cpu(pooled_convolution.pooled_convolutions, x, layers)
    for kernel, bias in layers:
        x = jax.nn.relu(_window_maximum(convolve(x, kernel, 1, 0), 2, 0) + bias)
    return x


def _window_maximum(x: Array, size: int, padding: int) -> Array:
    pads = ((0, 0), (padding, padding), (padding, padding), (0, 0))
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, size, size, 1), (1, 2, 2, 1), pads)
