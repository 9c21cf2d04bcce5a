"""Differences between methods, and from chance, with the noise of models and of records."""

import math

import numpy as np
from scipy import special

from jaxdgp.results.statistics.draws import Draws, as_draw, blend
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.statistics.noise import Mean, weighted_sum
from jaxdgp.results.statistics.verdicts import Difference

_Z = 1.959964
_NOTHING = 1e-12


def mean_of(draws: Draws) -> Estimate:
    """The mean, with an interval over models and records. One draw's is over records alone."""
    mean = weighted_sum([(1, draws)])
    assert mean is not None
    return mean.estimate if mean.draws > 1 else as_draw(*draws.values()).estimate


def against_zero(mean: Mean, margin: float = 0.0) -> Difference:
    """Tests whether a difference is zero, and whether it is as large as ``margin``."""
    size = abs(mean.value)
    if mean.draws > 1 and mean.reach() < _NOTHING:
        # Values without intervals can agree by luck. Only the agreement of signs is evidence.
        return Difference(Estimate(mean.value), 2.0 ** (1 - mean.draws) if size > _NOTHING else 1.0)
    return Difference(mean.estimate, mean.p(size), mean.p(margin - size))


def paired(first: Draws, second: Draws, margin: float = 0.0) -> Difference | None:
    """``first`` minus ``second`` on the draws that both have. A draw fixes the data's split.

    Args:
      margin: the largest difference that is too small to matter.
    """
    mean = weighted_sum([(1, first), (-1, second)])
    return mean and against_zero(mean, margin)


def excess(values: Draws, floor: Draws | float) -> Difference | None:
    """How far an attack is above its floor.

    Unlike a comparison of methods, this is a fact about the models that were trained. So only the
    records make it uncertain: one model can show it, and so can models that differ widely.
    """
    floors = dict.fromkeys(values, Estimate(floor)) if isinstance(floor, float) else floor
    if (mean := weighted_sum([(1, values), (-1, floors)])) is None:
        return None
    seeds = [seed for seed in values if seed in floors]
    own, other = (blend([side[seed] for seed in seeds]).estimate for side in (values, floors))
    error, freedom = math.hypot(mean.own, mean.shared), mean.freedom
    if own.low is not None and (mean.bounded or mean.draws == 1):
        error = math.hypot(own.value - own.span()[0], other.span()[1] - other.value) / _Z
        freedom = 1e9
    if error < _NOTHING:
        return against_zero(mean)
    reach = -float(special.stdtrit(freedom, 0.025)) * error
    p = 2 * float(special.stdtr(freedom, -abs(mean.value) / error))
    return Difference(Estimate(mean.value, mean.value - reach, mean.value + reach), p)


def rank_correlations(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Spearman's correlation along the last axis, and 0 where one side is constant."""
    # Twice the mean rank among ties, centred. Importing scipy.stats costs half a second.
    a, b = (np.sign(each[..., None] - each[..., None, :]).sum(-1) for each in (x, y))
    return (a * b).sum(-1) / np.sqrt(np.maximum((a * a).sum(-1) * (b * b).sum(-1), 1))
