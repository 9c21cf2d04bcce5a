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


class _Side(NamedTuple):
    """``[attacked pairs, n]``, of the references that were trained with a row, or those without.

    Attributes:
      means: of the margin, and of the chances of being right and wrong. 0 without models.
      squares: the margins' squared deviations.
      freedom: their degrees of freedom.
    """

    counts: Array
    means: tuple[Array, ...]
    squares: Array
    freedom: Array


def _sides(margins: Array, member: Array, chosen: Array) -> tuple[Array, _Side, _Side]:
    """The margins less each row's mean, and all that the attacks need of the references."""
    centred = margins - margins.mean(0)
    # The chances of being right and wrong are kept apart: near 1, float32 would tie the rows.
    chances = jax.nn.sigmoid(margins), jax.nn.sigmoid(-margins)

    def summed(values: Array) -> Array:
        # Not the total less a pair's own part: its rounding error would depend on membership.
        own = values[::2] + values[1::2]
        return jnp.matmul(chosen.astype(own.dtype), own, precision="highest")

    def side(on: Array) -> _Side:
        counts = summed(on)
        means = tuple(summed(on * each) / jnp.maximum(counts, 1) for each in (centred, *chances))
        squares = jnp.maximum(summed(on * centred**2) - counts * means[0] ** 2, 0)
        # A lone model's square is only rounding error.
        return _Side(counts, means, jnp.where(counts > 1, squares, 0), jnp.maximum(counts - 1, 0))

    inside = member.astype(margins.dtype)
    return centred, side(inside), side(1 - inside)


@jax.jit
def pooled_sums(margins: Array, member: Array, chosen: Array, real: Array) -> Array:
    """``[8, attacked pairs, 1]``: what is pooled over rows. Those of blocks of rows add up.

    Args:
      margins: ``[models, n]``. Models ``2k`` and ``2k + 1`` are a pair.
      member: ``[models, n]`` whether each was trained on each row.
      chosen: ``[attacked pairs, all pairs]``, true where the second is a reference of the first.
      real: ``[n]``, false for padding.
    """
    _, inside, outside = _sides(margins, member, chosen)
    both = jnp.minimum(inside.counts * outside.counts, 1)
    gaps = (both * (a - b) for a, b in zip(inside.means, outside.means, strict=True))
    terms = inside.squares, inside.freedom, outside.squares, outside.freedom, both, *gaps
    return jnp.stack([(each * real).sum(1, keepdims=True) for each in terms])


@jax.jit
def reference_scores(
    margins: Array, member: Array, chosen: Array, pooled: Array, a: float
) -> ReferenceScores:
    """Attacks the first pairs on a block of rows. ``pooled`` is `pooled_sums` over all rows.

    Args:
      a: of offline RMIA.
    """
    centred, inside, outside = _sides(margins, member, chosen)
    gaps, count = pooled[5:] / jnp.maximum(pooled[4], 1), 2 * len(chosen)
    margins, centred = (each[:count].reshape(len(chosen), 2, -1) for each in (margins, centred))

    def fitted(own: _Side, other: _Side, gaps: Array, squares: Array, freedom: Array) -> Any:
        """A side without models takes the other's means, and the average gaps."""
        means = zip(own.means, other.means, gaps, strict=True)
        filled = [jnp.where(own.counts > 0, ours, theirs + gap) for ours, theirs, gap in means]
        shared = jnp.where(freedom > 0, squares / jnp.maximum(freedom, 1), 1.0)
        alone = own.squares / jnp.maximum(own.freedom, 1)
        variance = jnp.where(own.counts >= MODELS_FOR_OWN_VARIANCE, alone, shared)
        return (each[:, None] for each in (*filled, jnp.maximum(variance, VARIANCE_FLOOR)))

    mean_in, right_in, wrong_in, variance_in = fitted(inside, outside, gaps, *pooled[:2])
    mean_out, right_out, wrong_out, variance_out = fitted(outside, inside, -gaps, *pooled[2:4])

    def log_ratio(right: Array, wrong: Array) -> Array:
        expected = jnp.where(wrong < 0.5, jnp.log1p(-wrong), jnp.log(jnp.maximum(right, 1e-30)))
        return jax.nn.log_sigmoid(margins) - expected

    distances = (centred - mean_out) ** 2 / variance_out - (centred - mean_in) ** 2 / variance_in
    widening = 1 + 1 / jnp.maximum(outside.counts[:, None], 1)
    scores = (
        (distances + jnp.log(variance_out / variance_in)) / 2,
        (centred - mean_out) / jnp.sqrt(variance_out * widening),
        log_ratio((right_in + right_out) / 2, (wrong_in + wrong_out) / 2),
        log_ratio(((1 + a) * right_out + 1 - a) / 2, (1 + a) * wrong_out / 2),
    )
    return ReferenceScores(*(each.reshape(count, -1) for each in scores))
