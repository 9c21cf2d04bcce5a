"""Penalties on how far the domains' distributions of features lie apart."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from jaxdgp.methods.losses.classification import masked_mean

_GAMMAS = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)


def _mean_over_pairs(values: Array, kept: Array) -> Array:
    """Of ``[domains, n]`` values, the mean squared difference between two kept domains."""
    count = jnp.sum(kept)
    centre = masked_mean(values, kept[:, None], 0)
    # Over the pairs of m points, squared distances sum to m times those from their centre.
    spread = jnp.sum(jnp.where(kept[:, None], values - centre, 0.0) ** 2) / values.shape[1]
    return 2 * spread * (count > 1) / jnp.maximum(count - 1, 1)


def _mean_discrepancy(kernel: Array, shares: Array, kept: Array) -> Array:
    """The mean squared distance, under a kernel, between two kept domains' sums of examples.

    ``shares`` weighs the ``[rows, domains]`` examples, and ``kernel`` has them in one line.
    """
    count, domains = jnp.sum(kept), len(kept)
    # Each domain's weights on the examples, less the mean of all domains' weights.
    weights = ((shares * kept)[..., None] * jnp.eye(domains)).reshape(-1, domains)
    centre = jnp.sum(weights, 1, keepdims=True) / jnp.maximum(count, 1)
    weights = jnp.where(kept, weights - centre, 0.0)
    spread = jnp.sum(weights * jnp.dot(kernel, weights, precision="highest"))
    return 2 * spread / jnp.maximum(count - 1, 1)


def coral_penalty(features: Array, mask: Array | None = None) -> Array:
    """CORAL penalty (Sun and Saenko, 2016), in DomainBed's form, which adds the means.

    The mean squared difference of two domains' feature means, plus that of their covariances,
    averaged over pairs of domains. A domain with fewer than two examples is in no pair.

    Args:
      features: ``[rows, domains, width]``.
      mask: ``[rows, domains]``, false for examples to leave out.
    """
    kept = (jnp.ones(features.shape[:2], bool) if mask is None else mask)[..., None]
    counts = jnp.sum(kept, 0)
    means = masked_mean(features, kept, 0)
    centred = jnp.where(kept, features - means, 0.0)
    usable, freedom, width = counts[:, 0] > 1, jnp.maximum(counts - 1, 1), features.shape[-1]
    if kept.size < width:
        # Two covariances' inner product is the sum of their examples' squared ones.
        flat = centred.reshape(-1, width)
        kernel = jnp.dot(flat, flat.T, precision="highest") ** 2 / width**2
        apart = _mean_discrepancy(kernel, (kept / freedom)[..., 0], usable)
    else:
        products = jnp.einsum("rdi,rdj->dij", centred, centred).reshape(len(means), -1)
        apart = _mean_over_pairs(products / freedom, usable)
    return _mean_over_pairs(means, usable) + apart


def mmd_penalty(
    features: Array, mask: Array | None = None, *, gammas: Sequence[float] = _GAMMAS
) -> Array:
    """Squared maximum mean discrepancy (Gretton et al., 2012), averaged over pairs of domains.

    The biased estimate ``mean k(x, x') + mean k(y, y') - 2 mean k(x, y)``, where ``k`` is the sum
    of ``exp(-gamma |x - y|^2)`` over ``gammas``. A domain with no example is in no pair.

    Args:
      features: ``[rows, domains, width]``.
      mask: ``[rows, domains]``, false for examples to leave out.
      gammas: the kernels' inverse squared widths; by default DomainBed's.
    """
    rows, domains, width = features.shape
    kept = jnp.ones((rows, domains), bool) if mask is None else mask
    flat = jnp.where(kept[..., None], features, 0.0).reshape(-1, width)
    norms = jnp.sum(flat**2, 1)
    distances = norms[:, None] + norms - 2 * jnp.dot(flat, flat.T, precision="highest")
    # A narrow kernel would blow up the rounding error in an example's distance from itself.
    distances = jnp.where(jnp.eye(len(flat), dtype=bool), 0.0, jnp.maximum(distances, 0.0))
    kernel = sum((jnp.exp(-gamma * distances) for gamma in gammas), jnp.zeros(()))
    counts = jnp.sum(kept, 0)
    return _mean_discrepancy(kernel, kept / jnp.maximum(counts, 1), counts > 0)
