"""How stable outputs are: where each example's true match ranks among its class."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdgp.matching.distances import reduce_distances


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

    def rank(distances: Array, index: Array) -> Array:
        own = distances[index]
        return 0.5 + jnp.sum(jnp.where(distances < own, 1.0, jnp.where(distances == own, 0.5, 0.0)))

    return reduce_distances(rank, queries, matches, labels, labels)
