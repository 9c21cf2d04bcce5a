"""Distances from queries to candidates, a block at a time, so that memory stays linear."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

_DISTANCES_PER_BLOCK = 2**21


def reduce_distances(
    reduce: Callable[[Array, Array], Array],
    queries: Array,
    candidates: Array,
    query_labels: Array,
    candidate_labels: Array,
) -> Array:
    """``reduce(distances, query_index)`` for each query.

    ``distances`` is ``[candidates]``: squared L2 less a term that is the same for every candidate,
    and infinite for those of another class.
    """
    # Moving the origin into the data keeps the expanded square from cancelling.
    origin = candidates[0]
    queries, candidates = queries - origin, candidates - origin
    # The norms ride in the product as one more column, which is faster than adding them after it.
    queries = jnp.concatenate([-2 * queries, jnp.ones_like(queries[:, :1])], 1)
    candidates = jnp.concatenate([candidates, jnp.sum(candidates**2, 1, keepdims=True)], 1)

    def one(row: tuple[Array, Array, Array]) -> Array:
        query, label, index = row
        distances = jnp.dot(query, candidates.T, precision="highest")
        return reduce(jnp.where(candidate_labels == label, distances, jnp.inf), index)

    block = min(len(queries), max(64, _DISTANCES_PER_BLOCK // len(candidates)))
    return jax.lax.map(one, (queries, query_labels, jnp.arange(len(queries))), batch_size=block)
