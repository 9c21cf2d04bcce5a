"""The penalty of MIRO: how badly a model's features predict those of the pretrained model."""

import jax.numpy as jnp
from jax import Array

from jaxdgp.methods.losses.classification import masked_mean


def miro_penalty(features: Array, pretrained: Array, variances: Array, mask: Array) -> Array:
    """MIRO's penalty on one layer (Cha et al., 2022), averaged over the layer's entries.

    Up to a constant, the negative log-likelihood of ``pretrained`` under a Gaussian around
    ``features``. Lowering it raises a bound on the mutual information of the two.

    Args:
      features: ``[rows, domains, ..., channels]``, as is ``pretrained``.
      variances: ``[channels]`` the Gaussian's.
      mask: ``[rows, domains]``, false for examples to leave out.
    """
    squares = (features.astype(jnp.float32) - pretrained.astype(jnp.float32)) ** 2
    each = jnp.mean(squares / variances + jnp.log(variances), range(2, features.ndim)) / 2
    return masked_mean(each, mask)
