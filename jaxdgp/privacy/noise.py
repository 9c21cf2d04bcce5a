"""Gaussian noise for a whole gradient."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdgp.nn import ops
from jaxdgp.nn.cpu.rows import materialise
from jaxdgp.phases.phase import PyTree

_ROTATIONS = ((17, 29, 16, 24), (13, 15, 26, 6))
_PARITY, _ONE = np.uint32(0x1BD11BDA), np.float32(1).view(np.uint32)


def add_noise(key: Array, tree: PyTree, deviation: Array) -> PyTree:
    """Independent Gaussian noise on every entry. It is drawn once, whatever the devices."""
    leaves, structure = jax.tree.flatten(tree)
    ends = np.cumsum([leaf.size for leaf in leaves])
    parts = jnp.split(deviation * normal(key, ends[-1]), ends[:-1])
    noisy = (leaf + part.reshape(leaf.shape) for leaf, part in zip(leaves, parts, strict=True))
    return jax.tree.unflatten(structure, noisy)


def normal(key: Array, count: int) -> Array:
    """The very numbers of `jax.random.normal` for a Threefry key (Salmon et al., 2011).

    On a CPU, JAX loops over the rounds and stores the state after each. That took half of a small
    model's step. Written out, they fuse into one pass.
    """
    first, second = jax.random.key_data(key)
    keys = first, second, first ^ second ^ _PARITY
    left, right = jnp.full(count, first), jnp.arange(count, dtype=jnp.uint32) + second
    for turn in range(1, 6):
        for bits in _ROTATIONS[turn % 2]:
            left += right
            right = left ^ (right << bits | right >> 32 - bits)
        left, right = left + keys[turn % 3], right + keys[(turn + 1) % 3] + turn
    # XLA would otherwise run the rounds again for each use of them.
    drawn = materialise(left ^ right) if ops.path() == "cpu" else left ^ right
    uniform = lax.bitcast_convert_type(drawn >> 9 | _ONE, jnp.float32) - 1
    least = np.nextafter(np.float32(-1), np.float32(0))
    return np.float32(2**0.5) * lax.erf_inv(jnp.maximum(least, uniform * (1 - least) + least))
