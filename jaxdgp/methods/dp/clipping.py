"""Clips each unit's gradient, and adds them up."""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxdgp.methods.dp.outer_products import Factors, factored
from jaxdgp.methods.phases.phase import Batch, Objective, PyTree
from jaxdgp.models.nn import ops
from jaxdgp.models.nn.cpu.rows import materialise


def clipped_sum(
    objective: Objective,
    params: PyTree,
    batch: Batch,
    key: Array,
    *,
    rows: int,
    width: int,
    clip_norm: Array,
) -> tuple[PyTree, Array]:
    """The sums, over a batch's units, of clipped gradients and of losses.

    The objective sees one unit at a time, so no loss can mix two.

    Args:
      batch: laid out by `poisson_plan`.
      key: from which each unit gets a key of its own, for dropout and augmentation.
      rows: the rows of a chunk. Only one chunk's gradients are in memory at a time.
      width: the slots that a unit fills.
    """
    # Convolutions' gradients are written out, and a CPU is faster if they stay in its cache. Less
    # padding is computed too.
    convolves = any(leaf.ndim > 2 for leaf in jax.tree.leaves(params))
    alone_on_cpu = ops.path() == "cpu" and jax.device_count() == 1
    pieces = math.gcd(rows, 4 if convolves else 2) if alone_on_cpu else 1

    def by_piece(array: Array) -> Array:
        return array.reshape(pieces, rows // pieces, -1, *array.shape[1:])

    def one_unit(inputs: Array, labels: Array, mask: Array, key: Array) -> list[Factors]:
        """Its loss, and then each leaf of its gradient."""
        unit = dataclasses.replace(
            batch,
            inputs=inputs[None],
            labels=labels[None],
            mask=mask[None],
            domains=batch.domains[:width],
            rows=None,
        )
        both = jax.value_and_grad(lambda params: objective(params, unit, key)[0])
        return factored(lambda: both(params))

    def add_piece(index: Array, totals: tuple[PyTree, Array]) -> tuple[PyTree, Array]:
        chunk, piece = jnp.divmod(index, pieces)
        inputs, labels, mask = (
            by_piece(array)[piece, :, chunk].reshape(-1, width, *array.shape[2:])
            for array in (batch.inputs, batch.labels, batch.mask)
        )
        keys = jax.random.split(jax.random.fold_in(key, chunk), (pieces, len(inputs)))[piece]
        (losses,), *leaves = jax.vmap(one_unit)(inputs, labels, mask, keys)
        squares = ([jnp.sum(x.reshape(len(x), -1) ** 2, 1) for x in leaf] for leaf in leaves)
        norms = jnp.sqrt(sum(functools.reduce(jnp.multiply, each) for each in squares))
        drawn = mask.any(1)
        # A NaN would get past any clipping, and tell that its unit was there.
        kept = drawn & jnp.isfinite(norms)
        scales = clip_norm / jnp.maximum(norms, clip_norm)

        def summed(first: Array, second: Array | None = None) -> Array:
            shape = (-1, *[1] * (first.ndim - 1))
            clipped = jnp.where(kept.reshape(shape), scales.reshape(shape) * first, 0.0)
            if second is None:
                return clipped.sum(0)
            # XLA's fastest product on a CPU takes no transposed operand.
            across = materialise(clipped.T) if ops.path() == "cpu" else clipped.T
            # An accelerator's rounding could carry a gradient past the clip norm.
            return jnp.matmul(across, jnp.where(kept[:, None], second, 0.0), precision="highest")

        sums = jax.tree.unflatten(jax.tree.structure(params), [summed(*leaf) for leaf in leaves])
        return jax.tree.map(jnp.add, totals[0], sums), totals[1] + jnp.sum(losses, where=drawn)

    used = jnp.sum(by_piece(batch.mask).any((1, 3)))
    empty = (jax.tree.map(jnp.zeros_like, params), jnp.zeros(()))
    return jax.lax.fori_loop(0, used, add_piece, empty)
