"""The ROC curve of a membership score, and the statistics read from it."""

from typing import NamedTuple

import numpy as np
from jax import lax

from jaxdgp.attacks.core.arrays import Array, namespace


class Roc(NamedTuple):
    """The error rates of the rules "a member scores at least ``thresholds[i]``".

    Each array is ``[n + 1]``, from the rule that accuses nobody to the one that accuses all. Rows
    with equal scores repeat one point, so shapes are fixed and no cut ever falls inside a tie.
    """

    fpr: Array
    tpr: Array
    thresholds: Array

    def auc(self) -> Array:
        """The chance that a member outscores a non-member, with ties counting half."""
        return ((self.fpr[1:] - self.fpr[:-1]) * (self.tpr[1:] + self.tpr[:-1])).sum() / 2

    def advantage(self) -> Array:
        """The largest ``tpr - fpr``. It is optimistic: its cut was chosen on these very rows."""
        return (self.tpr - self.fpr).max()

    def at(self, rate: float) -> "Roc":
        """The last point with a false-positive rate of at most ``rate``, as three scalars."""
        # The slack keeps 10 of 1,000 within a rate of 0.01, however the two were rounded.
        index = (self.fpr <= rate * (1 + 1e-6)).sum() - 1
        return Roc(self.fpr[index], self.tpr[index], self.thresholds[index])


def roc_curve(scores: Array, member: Array, weights: Array | None = None) -> Roc:
    """The ROC curve of scores that are higher for members.

    Args:
      scores: ``[n]``, finite.
      member: ``[n]`` booleans, with at least one row on each side.
      weights: ``[n]``; a weight of 0 leaves a padding row out.
    """
    xp = namespace(scores, member, weights)
    scores = 1.0 * xp.asarray(scores)
    order = xp.argsort(-scores, stable=True)
    member = xp.asarray(member, dtype=bool)[order]
    mass = 1 if weights is None else xp.asarray(weights)[order]
    return ordered_roc(scores[order], member * mass, ~member * mass)


def ordered_roc(falling: Array, members: Array, others: Array) -> Roc:
    """Of rows that are in order already, each with its weight as a member and as a non-member."""
    xp = namespace(falling, members, others)
    fpr, tpr = _at_end_of_tie(falling, xp.cumsum(others), xp.cumsum(members))
    return Roc(
        xp.append(0.0, fpr / fpr[-1]), xp.append(0.0, tpr / tpr[-1]), xp.append(xp.inf, falling)
    )


def placements(roc: Roc) -> tuple[Array, Array]:
    """DeLong's: for each row in order, the share of non-members below it and of members above it.

    Ties count half.
    """
    # Backwards, the end of a tie is its start.
    fpr, tpr = _at_end_of_tie(roc.thresholds[:0:-1], roc.fpr[-2::-1], roc.tpr[-2::-1])
    return 1 - (fpr[::-1] + roc.fpr[1:]) / 2, (tpr[::-1] + roc.tpr[1:]) / 2


def _at_end_of_tie(ordered: Array, *values: Array) -> list[Array]:
    """For each row, the values of the last row that has its score."""
    xp, count = namespace(ordered, *values), len(ordered)
    is_end = xp.append(ordered[1:] != ordered[:-1], True)
    if xp is not np:
        ends = lax.cummin(xp.where(is_end, xp.arange(count), count), reverse=True)
        return [each[ends] for each in values]
    if is_end.all():
        return list(values)
    last = np.flatnonzero(is_end)
    return [np.repeat(each[last], np.diff(last, prepend=-1)) for each in values]
