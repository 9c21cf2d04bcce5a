"""Losses of the source domains' risks: their variance, and their worst case."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdgp.methods.losses.classification import masked_mean


def vrex_penalty(risks: Array, mask: Array | None = None) -> Array:
    """V-REx penalty (Krueger et al., 2021): the variance of the domains' risks.

    Args:
      risks: ``[domains]`` mean losses.
      mask: ``[domains]``, false for a domain that has no example in the batch.
    """
    return masked_mean((risks - masked_mean(risks, mask)) ** 2, mask)


def group_dro_loss(
    risks: Array, log_weights: Array, mask: Array | None = None, *, step_size: Array | float = 0.01
) -> tuple[Array, Array]:
    """One step of online GroupDRO (Sagawa et al., 2020).

    Each domain's weight is multiplied by ``exp(step_size * risk)``, and the loss is the weighted
    mean of the risks. No gradient flows through the weights.

    Args:
      risks: ``[domains]`` mean losses.
      log_weights: ``[domains]``, zeros at first.
      mask: ``[domains]``, false for a domain that has no example in the batch. It keeps its
        weight, and so do the others together.
      step_size: 0 keeps the weights as they are.

    Returns:
      The loss, and the ``log_weights`` for the next step.
    """
    kept = jnp.ones(len(risks), bool) if mask is None else mask
    risks = jnp.where(kept, risks, 0.0)
    before = jnp.where(kept, log_weights, -1e30)
    shares = jax.nn.log_softmax(jax.lax.stop_gradient(before + step_size * risks))
    after = jnp.where(kept, shares + jax.nn.logsumexp(before), log_weights)
    return jnp.sum(jnp.exp(shares) * risks), after
