"""Gaussian noise for a whole gradient, from a key of 128 bits and with its far tails.

`jax.random.normal` makes a number from 23 random bits, so it never passes 5.4 deviations, and a
gradient beyond that would prove that a unit was there. Here two numbers share a radius that is made
from 96 bits, and reach 11.5.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdgp.methods.phases.phase import PyTree
from jaxdgp.models.nn import ops
from jaxdgp.models.nn.cpu.rows import materialise

KEY_WORDS = 4
_ROTATIONS = ((10, 26), (11, 21), (13, 27), (23, 5), (6, 20), (17, 11), (25, 10), (18, 20))
_SINE = np.array([1 / 362880, -1 / 5040, 1 / 120, -1 / 6, 1], np.float32)
_PARITY, _ZERO, _ONE = np.uint32(0x1BD11BDA), np.uint32(0), np.uint32(1)


def add_noise(key: Array, step: Array, tree: PyTree, deviation: Array) -> PyTree:
    """Independent Gaussian noise on every entry. It is drawn once, whatever the devices."""
    leaves, structure = jax.tree.flatten(tree)
    ends = np.cumsum([leaf.size for leaf in leaves])
    counter = jnp.arange((ends[-1] + 1) // 2, dtype=jnp.uint32), jnp.uint32(step), _ZERO, _ZERO
    parts = jnp.split(deviation * jnp.concatenate(normals(threefry(key, counter))), ends)[:-1]
    noisy = (leaf + part.reshape(leaf.shape) for leaf, part in zip(leaves, parts, strict=True))
    return jax.tree.unflatten(structure, noisy)


def key_for_units(key: Array, step: Array) -> Array:
    """A key for a step's dropout and augmentation, which tells nothing of the noise."""
    words = threefry(key, (_ZERO, jnp.uint32(step), _ONE, _ZERO))
    return jax.random.wrap_key_data(jnp.stack(words[:2]), impl="threefry2x32")


def threefry(key: Array, counter: Sequence[Any]) -> tuple[Array, ...]:
    """Threefry-4x32 of 20 rounds (Salmon et al., 2011). Written out, they fuse into one pass."""
    keys = [*key, key[0] ^ key[1] ^ key[2] ^ key[3] ^ _PARITY]
    a, b, c, d = (word + keys[at] for at, word in enumerate(counter))
    for turn in range(20):
        first, second = _ROTATIONS[turn % 8]
        a, c = a + b, c + d
        b, d = c ^ (d << second | d >> 32 - second), a ^ (b << first | b >> 32 - first)
        if turn % 4 == 3:
            count = turn // 4 + 1
            a, b, c, d = (word + keys[(count + at) % 5] for at, word in enumerate((a, b, c, d)))
            d += count
    return a, b, c, d


def normals(words: Sequence[Array]) -> tuple[Array, Array]:
    """Box and Muller's two numbers. Three random words give the radius, and one the angle."""
    first, second, third = (word.astype(jnp.float32) for word in words[:3])
    # A float is finer near 0, so the later words count just where the first is small.
    tail = (first + (second + (third + 0.5) * 2.0**-32) * 2.0**-32) * 2.0**-32
    bits = words[3]
    if ops.path() == "cpu":  # XLA would otherwise run the rounds again for each use of them.
        tail, bits = materialise(tail), materialise(bits)
    # Within an eighth of a turn of either axis, where short series are exact. A CPU's own sine
    # takes one number at a time.
    angle = ((bits >> 2).astype(jnp.float32) + 0.5 - 2.0**29) * (np.pi / 2**31)
    sine = angle * jnp.polyval(_SINE, angle**2)
    cosine = jnp.sqrt(1 - sine**2)
    radius = jnp.where(bits & 1, 1, -1) * jnp.sqrt(-2 * jnp.log(tail))
    return radius * jnp.where(bits & 2, sine, cosine), radius * jnp.where(bits & 2, cosine, sine)
