"""The loss of EQRM: a quantile of the distribution from which the domains' risks are drawn."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.stats import norm

from jaxdgp.methods.losses.classification import masked_mean

# Enough to narrow the bracket to float32's precision.
_HALVINGS = 24


def risk_quantile(risks: Array, mask: Array, quantile: Array | float) -> Array:
    """A quantile of a Gaussian kernel density estimate of the risks (Eastwood et al., 2022).

    For m risks, the bandwidth is ``1.06 m^(-1/5)`` times their sample deviation.

    Args:
      risks: ``[domains]`` mean losses.
      mask: ``[domains]``, false for a domain that has no example in the batch.
      quantile: between 0 and 1.
    """
    count, centre = jnp.maximum(jnp.sum(mask), 1), masked_mean(risks, mask)
    offsets = jnp.where(mask, risks - centre, 0.0)
    # The floor keeps the gradient finite where all risks are equal.
    deviation = jnp.sqrt(jnp.sum(offsets**2) / jnp.maximum(count - 1, 1) + 1e-12)
    bandwidth = 1.06 * count**-0.2 * deviation
    points = offsets / bandwidth
    fixed = jax.lax.stop_gradient(points)

    def halve(_: int, bracket: Array) -> Array:
        middle = bracket.mean()
        above = masked_mean(norm.cdf(middle - fixed), mask) > quantile
        return bracket.at[above.astype(int)].set(middle)

    bracket = jnp.stack([fixed.min(), fixed.max()]) + norm.ppf(quantile)
    root = jax.lax.fori_loop(0, _HALVINGS, halve, bracket).mean()
    # By the implicit function theorem, the root moves with each point by its share of the density.
    shares = jax.nn.softmax(norm.logpdf(root - fixed), where=mask)
    return centre + bandwidth * (root + jnp.sum(shares * (points - fixed)))
