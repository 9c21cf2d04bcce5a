"""The gradient reversal behind domain-adversarial training."""

import jax
from jax import Array


def reverse_gradient(x: Array, weight: Array | float = 1.0) -> Array:
    """``x`` itself, whose gradient is multiplied by ``-weight`` (Ganin et al., 2016).

    Put it between the features and a classifier of domains. One descent step on that classifier's
    cross-entropy then improves the classifier, and makes the features hide the domain.
    """
    frozen = jax.lax.stop_gradient(x)
    return frozen + jax.lax.stop_gradient(weight) * (frozen - x)
