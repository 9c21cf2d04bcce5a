"""Estimates whose 95% intervals treat objects or patients, not rows, as independent.

Every statistic here is, to first order, a sum of one term a row. The terms are added up within a
*unit* (a patient, else an object, else the row) and the variance is taken across units.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from jaxdgp.attacks.core.roc import ordered_roc, placements
from jaxdgp.types import GROUPS, Errors, Measure

_WIDER_TAIL = 50


@dataclasses.dataclass(frozen=True, eq=False)
class Share:
    """A statistic between 0 and 1.

    Attributes:
      errors: each unit's share of the statistic's error.
      units: how many independent units it rests on.
    """

    value: float
    errors: np.ndarray
    units: int

    @property
    def effective_rows(self) -> float:
        """How many independent coin flips would be as precise."""
        variance = float(np.square(self.errors).sum()) * self.units / max(self.units - 1, 1)
        spread = self.value * (1 - self.value)
        # A perfect or constant result shows no variance, yet proves only so much.
        return spread / variance if min(variance, spread) > 1e-15 else self.units

    def measure(self, metric: str, slice: str = "", groups: np.ndarray | None = None) -> Measure:
        """With its `Errors`, if ``groups`` gives each unit's group."""
        low, high = wilson(self.value, self.effective_rows, self.units)
        errors = None if groups is None else grouped(self.errors, groups, self.units)
        return Measure(metric, self.value, low, high, slice, errors)


def grouped(errors: np.ndarray, groups: np.ndarray, units: int) -> Errors:
    """Sums the units' ``errors`` within their ``groups``."""
    return Errors(np.bincount(groups[: len(errors)], errors, GROUPS).tolist(), int(units))


def _quantile(units: int) -> float:
    return float(special.stdtrit(max(units - 1, 1), 0.975))


def wilson(share: float, rows: float, units: int) -> tuple[float, float]:
    """Wilson's interval of a share of ``rows``, with Student's quantile for few ``units``."""
    if units < 2:
        return 0.0, 1.0
    pull = _quantile(units) ** 2 / rows
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return min(max(centre - reach, 0.0), share), max(min(centre + reach, 1.0), share)


def mean(values: np.ndarray, units: np.ndarray, weights: np.ndarray | None = None) -> Share:
    """The weighted mean of values between 0 and 1. ``units`` holds an integer a row."""
    weights = np.ones(len(values)) if weights is None else weights
    total = weights.sum()
    value = _share((weights * values).sum() / total)
    errors = np.bincount(units, weights * (values - value) / total)
    return Share(value, errors, count_units(units))


def average(estimates: Sequence[Share], units: int) -> Share:
    """The plain mean of estimates, which may share units: of domains, classes or two sides."""
    errors = np.zeros(max(len(estimate.errors) for estimate in estimates))
    for estimate in estimates:
        errors[: len(estimate.errors)] += estimate.errors / len(estimates)
    return Share(_share(np.mean([estimate.value for estimate in estimates])), errors, units)


def balanced_mean(values: np.ndarray, classes: np.ndarray, units: np.ndarray) -> Share:
    """The mean over classes of the mean within each: balanced accuracy, for one."""
    counts = np.bincount(classes)
    means = np.bincount(classes, values) / np.maximum(counts, 1)
    present = np.count_nonzero(counts)
    errors = np.bincount(units, (values - means[classes]) / counts[classes] / present)
    return Share(_share(means.sum() / present), errors, count_units(units))


def count_units(units: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(units)))


def _share(value: float | np.floating) -> float:
    """Clears rounding error, so that chance reads as 0.5 and certainty as 1."""
    return min(max(round(float(value), 14), 0.0), 1.0)


class Rate(NamedTuple):
    """A true-positive rate, its interval, and the false-positive rate that it was reached at."""

    tpr: float
    low: float
    high: float
    fpr: float


class Ranking:
    """How well one score puts positive rows above the others."""

    def __init__(
        self, scores: np.ndarray, positive: np.ndarray, units: np.ndarray, weights: np.ndarray
    ) -> None:
        order = np.argsort(-scores)
        self._scores, self._positive = scores[order], positive[order]
        self._weights, self._unsorted = weights[order], (units, order)
        sides = self._positive * self._weights, ~self._positive * self._weights
        self.roc = ordered_roc(self._scores, *sides)

    @functools.cached_property
    def _units(self) -> np.ndarray:
        """Only intervals need them, and many rankings are made for their curve alone."""
        return np.take(*self._unsorted)

    @functools.cached_property
    def _sides(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The scores, units and weights of the other rows, and then of the positive ones."""
        sides = map(np.flatnonzero, (~self._positive, self._positive))
        return [(self._scores[rows], self._units[rows], self._weights[rows]) for rows in sides]

    @functools.cached_property
    def _fewer_units(self) -> int:
        return min(count_units(units) for _, units, _ in self._sides)

    def auc(self) -> Share:
        """The AUC, with DeLong's terms added up within units (Obuchowski, 1997)."""
        roc, positive, weights = self.roc, self._positive, self._weights
        value = _share(roc.auc())
        beaten, beaten_by = placements(roc)
        terms = np.where(
            positive,
            (beaten - value) / self._sides[True][2].sum(),
            (beaten_by - value) / self._sides[False][2].sum(),
        )
        return Share(value, np.bincount(self._units, weights * terms), self._fewer_units)

    def tpr(self, rate: float) -> Rate:
        """The true-positive rate at a false-positive rate of at most ``rate``.

        Two things are uncertain: the share of positives above a cut, and where the cut belongs.
        The second is an interval of false-positive rates, carried over by the curve. The two
        distances add in squares (Newcombe, 1998).
        """
        point = self.roc.at(rate)
        value = _share(point.tpr)
        # A tail of ten rows shows too little of how rows cluster, so a wider one is read too.
        wider = self.roc.at(max(rate, _WIDER_TAIL / np.count_nonzero(~self._positive))).thresholds
        cuts = (point.thresholds, wider)
        low, high = wilson(value, *self._precision(True, cuts))
        rows, units = self._precision(False, cuts)
        # Wilson's interval leans upwards, and would leave the strict end too near.
        strict = max(rate - _quantile(units) * math.sqrt(rate * (1 - rate) / rows), 0.0)
        lax = wilson(rate, rows, units)[1]
        below = math.hypot(value - low, value - self.roc.at(strict).tpr)
        above = math.hypot(high - value, self.roc.at(lax).tpr - value)
        return Rate(value, max(value - below, 0.0), min(value + above, 1.0), _share(point.fpr))

    def tpr_errors(self, rate: float, groups: np.ndarray) -> Errors:
        """A non-member above the cut moves it up, and so costs members by the curve's slope."""
        point, positive, weights = self.roc.at(rate), self._positive, self._weights
        slope = (self.roc.at(2 * rate).tpr - self.roc.at(rate / 2).tpr) / (1.5 * rate)
        above = self._scores >= point.thresholds
        terms = np.where(
            positive,
            (above - point.tpr) / self._sides[True][2].sum(),
            -slope * (above - point.fpr) / self._sides[False][2].sum(),
        )
        return grouped(np.bincount(self._units, weights * terms), groups, self._fewer_units)

    def _precision(self, positive: bool, cuts: Sequence[float]) -> tuple[float, int]:
        """The worth of one side in independent rows, at the worst of the cuts, and its units."""
        scores, units, weights = self._sides[positive]
        shares = [mean(scores >= cut, units, weights) for cut in cuts]
        # Where no row passes a cut, that cut shows nothing of the clustering.
        telling = [share for share in shares if 0 < share.value < 1] or shares
        return min(len(scores), *(share.effective_rows for share in telling)), shares[0].units
