"""The penalty of Fishr: how far the domains' variances of gradients lie apart."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdgp.methods.losses.classification import masked_mean


def head_gradient_variances(features: Array, logits: Array, labels: Array, mask: Array) -> Array:
    """Over each domain's examples, the variance of the cross-entropy's gradient in a linear head.

    One example's gradient is the outer product of its features and ``softmax(z) - onehot(y)``, so
    both moments are matrix products, and no example's gradient is ever formed.

    Args:
      features: ``[rows, domains, width]``.
      logits: ``[rows, domains, classes]``, which the head made of them.
      labels: ``[rows, domains]`` integer classes.
      mask: ``[rows, domains]``, false for examples to leave out.

    Returns:
      ``[domains, width + 1, classes]``: the kernel's, and then the bias's.
    """
    errors = jax.nn.softmax(logits) - jax.nn.one_hot(labels, logits.shape[-1])
    errors = jnp.where(mask[..., None], errors, 0.0)
    features = jnp.concatenate([features, jnp.ones_like(features[..., :1])], -1)
    counts = jnp.maximum(jnp.sum(mask, 0), 1)[:, None, None]

    def moment(power: int) -> Array:
        products = jnp.einsum("rdf,rdc->dfc", features**power, errors**power, precision="highest")
        return products / counts

    return moment(2) - moment(1) ** 2


def fishr_penalty(
    variances: Array, averages: Array, mask: Array, decay: Array | float
) -> tuple[Array, Array]:
    """Fishr's penalty (Rame et al., 2022), in its authors' DomainBed form.

    The mean squared difference between each domain's moving average of variances and their mean.

    Args:
      variances: ``[domains, ...]`` this step's.
      averages: ``[domains, ...]`` zeros at first.
      mask: ``[domains]``, false for a domain to leave out. It keeps its average.
      decay: the share of the old average in the new, below 1.

    Returns:
      The penalty, and the ``averages`` for the next step.
    """
    kept = mask.reshape(-1, *[1] * (variances.ndim - 1))
    averages = jnp.where(kept, decay * averages + (1 - decay) * variances, averages)
    # So that the gradient's size does not depend on the decay.
    scaled = averages / (1 - decay)
    return jnp.mean(masked_mean((scaled - masked_mean(scaled, kept, 0)) ** 2, kept, 0)), averages
