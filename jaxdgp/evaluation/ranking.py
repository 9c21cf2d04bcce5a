"""How well scores put members above the others: the one place where rows are sorted by score."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxdgp.attacks.core.arrays import Array, namespace
from jaxdgp.attacks.core.roc import ordered_roc, placements
from jaxdgp.evaluation import intervals
from jaxdgp.evaluation.intervals import Share, as_share, count_units, wilson

_WIDER_TAIL = 50


class Rate(NamedTuple):
    """A true-positive rate, its interval, and the false-positive rate that it was reached at."""

    tpr: float
    low: float
    high: float
    fpr: float


class Ranking:
    """Of one model's ``[rows]``, or of ``[models, rows]`` at once. JAX can trace the curves.

    Args:
      weights: above 0 for a "member", below 0 for a "non-member", and 0 for a filler.
      units: ``[rows]`` codes of the patients, objects or rows. Only intervals need them.

    Attributes:
      members, others: each row's share of its side, from the highest score down.
    """

    def __init__(self, scores: Array, weights: Array, units: np.ndarray | None = None) -> None:
        self._order, self._units = _falling_order(scores), units
        self.scores = self.in_order(scores)
        self.members, self.others = shares(self.in_order(weights))
        self.roc = ordered_roc(self.scores, self.members, self.others)

    def in_order(self, values: Array) -> Array:
        """Values in the shape of the scores, from the highest score down."""
        return values.take(self._order)

    @functools.cached_property
    def auc_terms(self) -> Array:
        """DeLong's: each row's share of the AUC's error, in order."""
        auc, (beaten, beaten_by) = self.roc.auc()[..., None], placements(self.roc)
        return self.members * (beaten - auc) + self.others * (beaten_by - auc)

    def auc(self) -> Share:
        """The mean AUC, with its terms added up within units (Obuchowski, 1997)."""
        areas = self.roc.auc()
        errors = np.bincount(self._ordered_units.ravel(), self.auc_terms.ravel()) / areas.size
        units = min(count_units(units) for _, units, _ in self._sides)
        return Share(as_share(areas.mean()), errors, units)

    def tpr(self, rate: float) -> Rate:
        """One model's true-positive rate at a false-positive rate of at most ``rate``.

        Two things are uncertain: the share of positives above a cut, and where the cut belongs.
        The second is an interval of false-positive rates, carried over by the curve. The two
        distances add in squares (Newcombe, 1998).
        """
        point = self.roc.at(rate)
        value = as_share(point.tpr)
        # A tail of ten rows shows too little of how rows cluster, so a wider one is read too.
        wider = self.roc.at(max(rate, _WIDER_TAIL / np.count_nonzero(self.others))).thresholds
        cuts = (point.thresholds, wider)
        low, high = wilson(value, *self._precision(True, cuts))
        rows, units = self._precision(False, cuts)
        # Wilson's interval leans upwards, and would leave the strict end too near.
        strict = max(rate - intervals.quantile(units) * math.sqrt(rate * (1 - rate) / rows), 0.0)
        lax = wilson(rate, rows, units)[1]
        below = math.hypot(value - low, value - self.roc.at(strict).tpr)
        above = math.hypot(high - value, self.roc.at(lax).tpr - value)
        return Rate(value, max(value - below, 0.0), min(value + above, 1.0), as_share(point.fpr))

    @functools.cached_property
    def _ordered_units(self) -> np.ndarray:
        assert self._units is not None
        return self._units.take(self._order, mode="wrap")

    @functools.cached_property
    def _sides(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The scores, units and shares of the other rows, and then of the members."""
        found = []
        for side in (self.others, self.members):
            rows = np.flatnonzero(side > 0)
            found.append((self.scores.take(rows), self._ordered_units.take(rows), side.take(rows)))
        return found

    def _precision(self, positive: bool, cuts: Sequence[float]) -> tuple[float, int]:
        """The worth of one side in independent rows, at the worst of the cuts, and its units."""
        scores, units, weights = self._sides[positive]
        passing = [intervals.mean(scores >= cut, units, weights) for cut in cuts]
        # Where no row passes a cut, that cut shows nothing of the clustering.
        telling = [share for share in passing if 0 < share.value < 1] or passing
        return min(len(scores), *(share.effective_rows for share in telling)), passing[0].units


def shares(weights: Array) -> tuple[Array, Array]:
    """From signed weights, each row's share of the members, and of the non-members."""
    xp = namespace(weights)
    members = xp.maximum(weights, 0, **{"dtype": float} if xp is np else {})
    others = members - weights
    return members / members.sum(-1, keepdims=True), others / others.sum(-1, keepdims=True)


def _falling_order(scores: Array) -> Array:
    """Along the last axis, as indices into the flattened scores."""
    xp = namespace(scores)
    places = xp.arange(scores.size).reshape(scores.shape)
    if xp is not np or scores.dtype != np.float32:
        return xp.argsort(-scores) + places[..., :1]
    # NumPy sorts numbers much faster than it sorts indices, so each score carries its index along.
    bits = scores.view(np.int32)
    keys = (~bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64) << 32 | places
    keys.sort()
    return keys & 0xFFFFFFFF
