"""Distances from queries to candidates, a block at a time, so that memory stays linear."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

_DISTANCES_PER_BLOCK = 2**21


class Row(NamedTuple):
    """One query against every candidate.

    ``offsets - products`` is half the squared L2 distance, less a term that is the same for every
    candidate. The two stay apart so that XLA need not store their difference.
    """

    offsets: Array
    products: Array
    same_class: Array
    query_index: Array


def reduce_distances(
    reduce: Callable[[Row], Array],
    queries: Array,
    candidates: Array,
    query_labels: Array,
    candidate_labels: Array,
) -> Array:
    """``reduce`` of each query's `Row`."""
    # Moving the origin into the candidates keeps the expanded square from cancelling. The queries
    # need no copy: their share of the move is the same for all, and goes into the offsets.
    origin = candidates[0]
    candidates = candidates - origin
    offsets = jnp.sum(candidates * (candidates / 2 + origin), 1)

    def one(row: tuple[Array, Array, Array]) -> Array:
        query, label, index = row
        products = jnp.einsum("w,cw->c", query, candidates, precision="highest")
        return reduce(Row(offsets, products, candidate_labels == label, index))

    rows = (queries, query_labels, jnp.arange(len(queries)))
    block = max(64, _DISTANCES_PER_BLOCK // len(candidates))
    return (
        jax.vmap(one)(rows) if block >= len(queries) else jax.lax.map(one, rows, batch_size=block)
    )
