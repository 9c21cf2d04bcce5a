"""A vision transformer's parts, as functions of their weights. Tokens are ``[n, count, width]``."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Weights = Mapping[str, Any]
# PyTorch's cubic kernel. That of `jax.image.resize` has -0.5, and treats the edges otherwise.
_CUBIC = -0.75


def embed(weights: Weights, images: Array) -> Array:
    """The class token, then one for each whole patch, each with its position's embedding."""
    kernel = weights["projection"]["kernel"]
    count, patch, width = len(images), len(kernel), kernel.shape[-1]
    rows, columns = (side // patch for side in images.shape[1:3])
    grid = images[:, : rows * patch, : columns * patch].reshape(count, rows, patch, columns, -1)
    patches = grid.swapaxes(2, 3).reshape(count, rows * columns, -1)
    tokens = _dense({**weights["projection"], "kernel": kernel.reshape(-1, width)}, patches)
    positions = weights["position_embeddings"][0]
    first = jnp.broadcast_to(weights["cls_token"] + positions[0], (count, 1, width))
    tokens += _resampled(positions[1:], rows, columns).astype(tokens.dtype)
    return jnp.concatenate([first.astype(tokens.dtype), tokens], 1)


def _resampled(positions: Array, rows: int, columns: int) -> Array:
    """A square grid's ``[cells, width]`` embeddings, for a grid of another size."""
    side = math.isqrt(len(positions))
    if rows == columns == side:
        return positions
    down, across = _bicubic(side, rows), _bicubic(side, columns)
    grid = positions.reshape(side, side, -1)
    grid = jnp.einsum("yh,xw,hwc->yxc", down, across, grid, precision="highest")
    return grid.reshape(rows * columns, -1)


def _bicubic(old: int, new: int) -> np.ndarray:
    """The ``[new, old]`` weights of PyTorch's bicubic interpolation, without antialiasing."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    away = np.abs(centres - taps)
    near = ((_CUBIC + 2) * away - (_CUBIC + 3)) * away**2 + 1
    far = _CUBIC * (away - 1) * (away - 2) ** 2
    matrix = np.zeros((new, old), np.float32)
    places = (np.arange(new)[:, None], taps.clip(0, old - 1))
    np.add.at(matrix, places, np.where(away <= 1, near, far))
    return matrix


def block(weights: Weights, constants: Weights, x: Array, kept: int | None) -> Array:
    """Attention, then an MLP, for the first ``kept`` tokens. They attend to all."""

    def scaled(name: str, branch: Array) -> Array:
        return branch * weights[name].astype(x.dtype) if name in weights else branch

    y = layer_norm(weights["norm1"], constants, x)
    queries = _dense(weights["query"], y[:, :kept])
    y = _attend(queries, _dense(weights["key"], y), _dense(weights["value"], y), constants)
    x = x[:, :kept] + scaled("layer_scale1", _dense(weights["output"], y))
    y = _dense(weights["fc1"], layer_norm(weights["norm2"], constants, x))
    return x + scaled("layer_scale2", _dense(weights["fc2"], _gelu(y)))


def _attend(queries: Array, keys: Array, values: Array, constants: Weights) -> Array:
    scales = constants["head_scales"].astype(queries.dtype)
    q, k, v = (
        part.reshape(*part.shape[:2], len(scales), -1).swapaxes(1, 2)
        for part in (queries, keys, values)
    )
    scores = (q * scales[:, None, None]) @ k.swapaxes(2, 3)
    shares = jax.nn.softmax(scores.astype(jnp.float32)).astype(v.dtype)
    return (shares @ v).swapaxes(1, 2).reshape(queries.shape)


def _gelu(x: Array) -> Array:
    # `jax.nn.gelu` goes through erfc, which is slower on a CPU.
    wide = x.astype(jnp.float32)
    return (0.5 * wide * (1 + jax.lax.erf(wide * math.sqrt(0.5)))).astype(x.dtype)


def layer_norm(weights: Weights, constants: Weights, x: Array) -> Array:
    centred = x.astype(jnp.float32) - x.mean(-1, jnp.float32, keepdims=True)
    variance = (centred * centred).mean(-1, keepdims=True)
    unit = centred * jax.lax.rsqrt(variance + constants["epsilon"])
    return (unit * weights["scale"] + weights["bias"]).astype(x.dtype)


def _dense(weights: Weights, x: Array) -> Array:
    return x @ weights["kernel"].astype(x.dtype) + weights["bias"].astype(x.dtype)
