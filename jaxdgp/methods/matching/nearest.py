"""Finds each example's nearest neighbour of the same class in another domain."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdgp.methods.matching.distances import Row, reduce_distances


@jax.jit
def nearest_matches(
    queries: Array, candidates: Array, query_labels: Array, candidate_labels: Array
) -> Array:
    """The index of each query's nearest candidate of its class by L2 distance, or -1 if none.

    Args:
      queries: ``[n, width]``.
      candidates: ``[m, width]``.
      query_labels: ``[n]`` integer classes.
      candidate_labels: ``[m]`` integer classes.
    """

    def nearest(row: Row) -> Array:
        distances = jnp.where(row.same_class, row.offsets - row.products, jnp.inf)
        return jnp.where(row.same_class.any(), jnp.argmin(distances), -1)

    return reduce_distances(nearest, queries, candidates, query_labels, candidate_labels)
