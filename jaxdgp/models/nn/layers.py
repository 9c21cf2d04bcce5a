"""Layers that start and behave as PyTorch's do, so that published settings carry over.

Weights are float32, and each layer computes in the type of its input.
"""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxdgp.models.nn import initialisers, ops

NORMS = ("batch", "group")
_EPSILON = 1e-5
_MOMENTUM = 0.1
_GROUPS = 32


def weights_and_bias(module: nn.Module, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Declares a ``kernel`` of ``shape`` and its ``bias``, uniform within 1 / sqrt(inputs)."""
    start = initialisers.uniform(1 / math.sqrt(math.prod(shape[:-1])))
    return module.param("kernel", start, shape), module.param("bias", start, shape[-1:])


class Dense(nn.Module):
    """A linear layer."""

    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel, bias = weights_and_bias(self, (x.shape[-1], self.width))
        return ops.multiply(x, kernel.astype(x.dtype)) + bias.astype(x.dtype)


class Conv(nn.Module):
    """A square convolution without a bias, padded by half its size.

    Weights start as He et al.'s, scaled by the outputs or, with ``fan_in``, by the inputs.
    """

    channels: int
    size: int
    stride: int = 1
    fan_in: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (self.size, self.size, x.shape[-1], self.channels)
        fan = self.size**2 * (x.shape[-1] if self.fan_in else self.channels)
        kernel = self.param("kernel", initialisers.normal(math.sqrt(2 / fan)), shape)
        return ops.convolve(x, kernel.astype(x.dtype), self.stride, self.size // 2)


class Norm(nn.Module):
    """Batch norm, or group norm, which keeps examples apart. Statistics are float32."""

    kind: str

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        channels = x.shape[-1]
        scale = self.param("scale", initialisers.constant(1), (channels,))
        bias = self.param("bias", initialisers.constant(0), (channels,))
        wide = x.astype(jnp.float32)
        if self.kind == "group":
            groups = wide.reshape(len(x), -1, _GROUPS, channels // _GROUPS)
            groups = jax.nn.standardize(groups, (1, 3), epsilon=_EPSILON)
            return (groups.reshape(x.shape) * scale + bias).astype(x.dtype)
        running_mean = self.variable("batch_stats", "mean", initialisers.filled, channels, 0)
        running_var = self.variable("batch_stats", "var", initialisers.filled, channels, 1)
        mean, var = running_mean.value, running_var.value
        if train:
            # Both sums in one pass, and no centred copy of the activations.
            mean, squares = wide.mean((0, 1, 2)), (wide * wide).mean((0, 1, 2))
            var = jnp.maximum(squares - mean * mean, 0)
            count = x.size // channels
            running_mean.value += _MOMENTUM * (mean - running_mean.value)
            running_var.value += _MOMENTUM * (var * count / max(count - 1, 1) - running_var.value)
        scale = scale * jax.lax.rsqrt(var + _EPSILON)
        return (wide * scale + (bias - mean * scale)).astype(x.dtype)


def running_statistics() -> contextlib.AbstractContextManager[None]:
    """Within it, batch norm, ours or Linen's, uses its running statistics and leaves them be.

    Its scale and bias still train, and dropout still drops.
    """

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module
        if context.method_name == "__call__":
            if isinstance(layer, Norm):
                return call(args[0], False)
            if isinstance(layer, nn.BatchNorm) and not layer.use_running_average:
                return layer.clone(use_running_average=True).apply(layer.variables, args[0])
        return call(*args, **kwargs)

    return nn.intercept_methods(intercept)
