"""The orthogonality penalty of common-specific decomposition."""

import jax.numpy as jnp
from jax import Array


def orthogonality_penalty(heads: Array) -> Array:
    """CSD's penalty (Piratla, Netrapalli and Sarawagi, 2020).

    The mean square of the heads' Gram matrix of each class, with its diagonal set to zero.

    Args:
      heads: ``[heads, features, classes]``: the common head, then the specific ones.
    """
    gram = jnp.sum(heads[:, None] * heads[None], 2)
    return jnp.mean((gram * (1 - jnp.eye(len(heads)))[..., None]) ** 2)
