"""How stable outputs are: where each example's true match ranks among its class."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdgp.methods.matching.distances import Row, reduce_distances


@jax.jit
def match_ranks(queries: Array, matches: Array, labels: Array) -> Array:
    """The rank of each query's match among the matches of its class, by L2 distance.

    1 is best. Ties take the mean of their ranks, so a constant model scores chance,
    ``(class size + 1) / 2``. The mean of the result is the mean rank of Mahajan et al. (2021).

    Args:
      queries: ``[n, width]`` outputs in one domain.
      matches: ``[n, width]`` outputs of the same objects, in the same order, in another.
      labels: ``[n]`` integer classes.
    """

    def rank(row: Row) -> Array:
        distances = row.offsets - row.products
        own = row.offsets[row.query_index] - row.products[row.query_index]
        # Counted in halves, as integers: a choice between floats would compile to branches.
        halves = (distances < own).astype(jnp.int32) + (distances <= own)
        return (1 + jnp.sum(halves * row.same_class)) / 2

    return reduce_distances(rank, queries, matches, labels, labels)
