"""LiRA and RMIA for every model of a fleet at once, each with the other pairs as its references.

The formulas are those of `jaxdgp.attacks.references`. They need only sums over the references, and
one matrix product gives those sums for every pair.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdgp.attacks.references import MODELS_FOR_OWN_VARIANCE, VARIANCE_FLOOR


class ReferenceScores(NamedTuple):
    """``[models, n]`` each, higher for members.

    RMIA's are the logarithms of its ratios. They rank rows as the share of a population that they
    beat does, with no ties and no rows set aside.
    """

    lira: Array
    lira_offline: Array
    rmia: Array
    rmia_offline: Array


@jax.jit
def reference_scores(margins: Array, member: Array, usable: Array, a: float) -> ReferenceScores:
    """Attacks each model with the usable pairs other than its own.

    Args:
      margins: ``[models, n]``. Models ``2k`` and ``2k + 1`` are a pair.
      member: ``[models, n]`` whether each was trained on each row.
      usable: ``[pairs]`` whether a pair may serve as references.
      a: of offline RMIA.
    """
    pairs = len(usable)
    margins, member = margins.reshape(pairs, 2, -1), member.reshape(pairs, 2, -1)
    chosen = (usable & ~jnp.eye(pairs, dtype=bool)).astype(margins.dtype)

    def sums(values: Array | float) -> Array:
        """``[pairs, 2, n]``: over the references trained with a row, and those trained without."""
        # Not the total less a pair's own part: its rounding error would depend on membership.
        sides = jnp.stack([jnp.where(side, values, 0.0).sum(1) for side in (member, ~member)], 1)
        return jnp.einsum("pq,qsn->psn", chosen, sides, precision="highest")

    counts = sums(1.0)
    centred = margins - margins.mean((0, 1))
    totals = sums(centred)
    means = jax.vmap(_means)(totals, counts)
    squares = jnp.maximum(sums(centred**2) - totals * means, 0)
    variances = jax.vmap(jax.vmap(_variance))(squares, counts)

    # The chances of being right and wrong are kept apart: near 1, float32 would tie the rows.
    right, wrong = (
        jax.vmap(_means)(sums(jax.nn.sigmoid(sign * margins)), counts) for sign in (1, -1)
    )
    scores = jax.vmap(_scores, (0, 0, 0, 0, 0, 0, 0, None))(
        margins, centred, counts, means, variances, right, wrong, a
    )
    return ReferenceScores(*(each.reshape(2 * pairs, -1) for each in scores))


def _scores(
    margins: Array,
    centred: Array,
    counts: Array,
    means: Array,
    variances: Array,
    right: Array,
    wrong: Array,
    a: float,
) -> tuple[Array, ...]:
    """Of one pair. The first two arguments are by model, and the others by side."""

    def log_density(side: int) -> Array:
        return -0.5 * ((centred - means[side]) ** 2 / variances[side] + jnp.log(variances[side]))

    def log_ratio(right: Array, wrong: Array) -> Array:
        expected = jnp.where(wrong < 0.5, jnp.log1p(-wrong), jnp.log(jnp.maximum(right, 1e-30)))
        return jax.nn.log_sigmoid(margins) - expected

    widening = 1 + 1 / jnp.maximum(counts[1], 1)
    return (
        log_density(0) - log_density(1),
        (centred - means[1]) / jnp.sqrt(variances[1] * widening),
        log_ratio(right.mean(0), wrong.mean(0)),
        log_ratio(((1 + a) * right[1] + 1 - a) / 2, (1 + a) * wrong[1] / 2),
    )


def _means(totals: Array, counts: Array) -> Array:
    """``[2, n]``. A side without models takes the other's mean, and the average gap."""
    inside, outside = totals / jnp.maximum(counts, 1)
    both = (counts > 0).all(0)
    gap = jnp.where(both, inside - outside, 0).sum() / jnp.maximum(both.sum(), 1)
    return jnp.where(
        counts > 0, jnp.stack([inside, outside]), jnp.stack([outside + gap, inside - gap])
    )


def _variance(squares: Array, counts: Array) -> Array:
    freedom = jnp.maximum(counts - 1, 0)
    # A lone model's square is only rounding error.
    squares = jnp.where(freedom > 0, squares, 0)
    pooled = jnp.where(freedom.sum() > 0, squares.sum() / jnp.maximum(freedom.sum(), 1), 1.0)
    own = squares / jnp.maximum(freedom, 1)
    return jnp.maximum(jnp.where(counts >= MODELS_FOR_OWN_VARIANCE, own, pooled), VARIANCE_FLOOR)
