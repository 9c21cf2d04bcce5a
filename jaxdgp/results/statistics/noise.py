"""How far a mean over models may be from the truth, by the luck of training and of the records.

A model's error has three parts: its training; the records, as they suit this model alone; and the
records, as they suit every model of its method. More models average the first two away. Only more
records shrink the third, which the spread between models cannot see: it is the covariance of
different models' errors on the same records.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from jaxdgp.results.statistics.draws import Draw, Draws, as_draw, blend
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.statistics.verdicts import LEVEL
from jaxdgp.types import GROUPS

_Z = 1.959964
# Results that agree on every record still prove only so much. This many records' worth of error
# is always allowed for, which gives the rule of three for a perfect score.
_LEAST_ERROR = 1.5
_LARGEST_FLEET = 4096
_SAMPLES = 2000

# Draws, each with its weight in a sum.
Terms = Sequence[tuple[float, Draws]]


class Mean(NamedTuple):
    """A mean over draws, and the standard errors that make up its interval.

    Attributes:
      draws: how many there are.
      between: from the spread between the draws.
      own: from the records, model by model. It is a part of ``between``, and so a floor on it.
      shared: from the records, for all models alike.
      freedom: the degrees of freedom of ``own`` and ``shared``.
      bounded: whether ``shared`` is only an upper bound, taken from the runs' own intervals.
    """

    value: float
    draws: int
    between: float
    own: float
    shared: float
    freedom: float
    bounded: bool

    @property
    def estimate(self) -> Estimate:
        if self.draws < 2 or not math.isfinite(self.value):
            return Estimate(self.value)
        reach = self.reach()
        return Estimate(self.value, self.value - reach, self.value + reach)

    def reach(self, level: float = LEVEL) -> float:
        """Half the width of the interval.

        Each part takes its own Student's quantile (Banerjee, 1961). Pooled degrees of freedom
        would trust three seeds most just when they happen to agree.
        """
        models, records = -special.stdtrit((self.draws - 1, self.freedom), level / 2)
        return math.hypot(max(models * self.between, records * self.own), records * self.shared)

    def p(self, distance: float) -> float:
        """The level at which the interval reaches just so far."""
        if self.draws < 2 or not 0 < distance < math.inf:
            return 1.0
        low, high = -50.0, 0.0
        for _ in range(30):
            middle = (low + high) / 2
            low, high = (middle, high) if self.reach(math.exp(middle)) > distance else (low, middle)
        return math.exp(high)

    def fleet_to_settle(self, margin: float) -> float | None:
        """The fleet at which this difference, if it stays, would get a verdict.

        Infinite if the records are too few for any fleet, and None if one draw shows no spread.
        Where the records' part is only bounded it is left out, so the size is a least one.
        """
        if self.draws < 2:
            return None
        room, pairs = max(abs(self.value), margin - abs(self.value)), 4
        while 2 * pairs <= _LARGEST_FLEET:
            shrink = math.sqrt(self.draws / pairs)
            larger = self._replace(
                draws=pairs,
                between=shrink * self.between,
                own=shrink * self.own,
                shared=0.0 if self.bounded else self.shared,
            )
            if pairs > self.draws and larger.reach() < room:
                return 2 * pairs
            pairs *= 2
        return math.inf


def weighted_sum(terms: Terms) -> Mean | None:
    """The mean of a sum of metrics, over the draws that all of them have. None without any."""
    seeds = [seed for seed in terms[0][1] if all(seed in draws for _, draws in terms)]
    if not (count := len(seeds)):
        return None
    value, influence, errors = 0.0, np.zeros(count), np.zeros((count, GROUPS))
    least, bound, freedom = 0.0, 0.0, math.inf
    for weight, draws in terms:
        own = [as_draw(draws[seed]) for seed in seeds]
        value += weight * math.fsum(each.value for each in own) / count
        if not math.isfinite(value):
            return Mean(value, count, 0.0, 0.0, 0.0, freedom, False)
        influence += weight * np.array([each.influence for each in own])
        if all(each.errors is not None for each in own):
            errors += weight * np.array([each.errors for each in own])
            units = max(min(each.units for each in own), 2)
            least += (weight * _LEAST_ERROR / units) ** 2
            freedom = min(freedom, units - 1, GROUPS - 1)
        else:
            # At worst, every model errs on the same records, and the other method on others.
            bound += (weight * sum(map(_standard_error, own)) / count) ** 2
    whole = float(np.square(errors.mean(0)).sum())
    between = alone = 0.0
    if count > 1:
        between = float(influence.std(ddof=1)) / math.sqrt(count)
        alone = float(errors.var(0, ddof=1).sum()) / count
    shared = math.sqrt(max(whole - alone, 0.0) + least + bound)
    return Mean(value, count, between, math.sqrt(alone), shared, min(freedom, 1e9), bound > 0)


def plausible_means(columns: Sequence[Draws]) -> np.ndarray | None:
    """``[samples, columns]``: means that the noise allows, for a statistic that is no sum.

    They vary together as the draws and the records do. None with under two shared draws.
    """
    seeds = [seed for seed in columns[0] if all(seed in each for each in columns)]
    if (count := len(seeds)) < 2:
        return None
    rng = np.random.default_rng(0)
    by_draw = rng.normal(size=(_SAMPLES, count))
    by_draw /= np.sqrt(count * rng.chisquare(count - 1, (_SAMPLES, 1)))
    by_group, found = rng.normal(size=(_SAMPLES, GROUPS)), []
    for column in columns:
        draws = [as_draw(column[seed]) for seed in seeds]
        mean, influence = blend(draws), np.array([each.influence for each in draws])
        records = rng.normal(size=_SAMPLES) * _standard_error(mean)
        if mean.errors is not None:
            records = by_group @ mean.errors
        found.append(mean.value + by_draw @ (influence - mean.influence) + records)
    return np.stack(found, 1)


def _standard_error(draw: Draw) -> float:
    if draw.estimate.low is None and draw.errors is not None:
        return float(np.linalg.norm(draw.errors))
    low, high = draw.estimate.span()
    return max(draw.value - low, high - draw.value) / _Z
