"""LiRA and RMIA for every model of a fleet at once, each with the other pairs as its references.

The formulas are those of `jaxdgp.attacks.references`. They need only sums over the references, and
one matrix product gives those sums for every pair.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdgp.attacks.references import MODELS_FOR_OWN_VARIANCE, VARIANCE_FLOOR


class ReferenceScores(NamedTuple):
    """``[models, n]`` each, higher for members.

    RMIA's are the logarithms of its ratios. They rank rows as the share of a population that they
    beat does, with no ties and no rows set aside.
    """

    lira: Any
    lira_offline: Any
    rmia: Any
    rmia_offline: Any


@jax.jit
def pair_sums(margins: Array, member: Array) -> tuple[Array, Array]:
    """The margins less each row's mean, and all that the attacks need of the references.

    Args:
      margins: ``[models, n]``. Models ``2k`` and ``2k + 1`` are a pair.
      member: ``[models, n]`` whether each was trained on each row.

    Returns:
      ``[models, n]``, and ``[pairs, 5, 2, n]``: five sums over the models of a pair that were
      trained with a row, and over those trained without.
    """
    centred = margins - margins.mean(0)

    def sums(values: Array | float) -> Array:
        sides = (jnp.where(side, values, 0.0) for side in (member, ~member))
        return jnp.stack([each[::2] + each[1::2] for each in sides], 1)

    # The chances of being right and wrong are kept apart: near 1, float32 would tie the rows.
    terms = 1.0, centred, centred**2, jax.nn.sigmoid(margins), jax.nn.sigmoid(-margins)
    return centred, jnp.stack([sums(each) for each in terms], 1)


@jax.jit
def reference_scores(
    margins: Array, centred: Array, sums: Array, chosen: Array, a: float
) -> ReferenceScores:
    """Attacks the models of some pairs. ``centred`` and ``sums`` are from `pair_sums`.

    Args:
      chosen: ``[attacked pairs, all pairs]``, true where the second is a reference of the first.
      a: of offline RMIA.
    """
    # Not the total less a pair's own part: its rounding error would depend on membership.
    summed = jnp.tensordot(chosen.astype(sums.dtype), sums, 1, precision="highest")

    def of_pair(margins: Array, centred: Array, summed: Array) -> tuple[Array, ...]:
        counts, totals, squares, right, wrong = summed
        means, right, wrong = (_means(each, counts) for each in (totals, right, wrong))
        variances = jax.vmap(_variance)(jnp.maximum(squares - totals * means, 0), counts)
        return _scores(margins, centred, counts, means, variances, right, wrong, a)

    by_pair = (len(chosen), 2, -1)
    scores = jax.vmap(of_pair)(margins.reshape(by_pair), centred.reshape(by_pair), summed)
    return ReferenceScores(*(each.reshape(margins.shape) for each in scores))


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
