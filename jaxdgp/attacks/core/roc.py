"""The ROC curve of a membership score, and the statistics read from it."""

from typing import NamedTuple

import numpy as np
from jax import lax

from jaxdgp.attacks.core.arrays import Array, namespace


class Roc(NamedTuple):
    """The error rates of the rules "a member scores at least ``thresholds[i]``".

    Each array is ``[n + 1]``, from the rule that accuses nobody to the one that accuses all. Rows
    with equal scores repeat one point, so shapes are fixed and no cut ever falls inside a tie.
    Several curves stand side by side, as ``[curves, n + 1]``.
    """

    fpr: Array
    tpr: Array
    thresholds: Array

    def auc(self) -> Array:
        """The chance that a member outscores a non-member, with ties counting half."""
        fpr, tpr = self.fpr, self.tpr
        return ((fpr[..., 1:] - fpr[..., :-1]) * (tpr[..., 1:] + tpr[..., :-1])).sum(-1) / 2

    def advantage(self) -> Array:
        """The largest ``tpr - fpr``. It is optimistic: its cut was chosen on these very rows."""
        return (self.tpr - self.fpr).max(-1)

    def at(self, rate: float) -> "Roc":
        """The last point with a false-positive rate of at most ``rate``, as three scalars."""
        # The slack keeps 10 of 1,000 within a rate of 0.01, however the two were rounded.
        xp = namespace(self.fpr)
        index = xp.argmin(self.fpr <= rate * (1 + 1e-6), -1, keepdims=True) - 1
        return Roc(*(xp.take_along_axis(each, index, -1)[..., 0][()] for each in self))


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
    fpr, tpr = _at_end_of_tie(falling, xp.cumsum(others, -1), xp.cumsum(members, -1))

    def after(first: float, rest: Array) -> Array:
        return xp.concatenate([xp.full_like(rest[..., :1], first), rest], -1)

    rates = (after(0.0, each / each[..., -1:]) for each in (fpr, tpr))
    return Roc(*rates, after(xp.inf, falling))  # type: ignore[call-arg]


def placements(roc: Roc) -> tuple[Array, Array]:
    """DeLong's: for each row in order, the share of non-members below it and of members above it.

    Ties count half.
    """
    # Backwards, the end of a tie is its start.
    before = (each[..., -2::-1].copy() for each in roc[:2])
    fpr, tpr = _at_end_of_tie(roc.thresholds[..., :0:-1], *before)
    return 1 - (fpr[..., ::-1] + roc.fpr[..., 1:]) / 2, (tpr[..., ::-1] + roc.tpr[..., 1:]) / 2


def _at_end_of_tie(ordered: Array, *values: Array) -> list[Array]:
    """For each row, the values of the last row that has its score. NumPy's are overwritten."""
    xp, count = namespace(ordered, *values), ordered.shape[-1]
    goes_on = ordered[..., 1:] == ordered[..., :-1]
    goes_on = xp.concatenate([goes_on, xp.zeros_like(ordered[..., :1], bool)], -1)
    if xp is not np:
        ends = lax.cummin(xp.where(goes_on, count, xp.arange(count)), ordered.ndim - 1, True)
        return [xp.take_along_axis(each, ends, -1) for each in values]
    tied = np.flatnonzero(goes_on)
    last = np.flatnonzero(np.diff(tied, append=-1) != 1)
    their_ends = np.repeat(tied[last] + 1, np.diff(last, prepend=-1))
    for each in values:
        each.put(tied, each.take(their_ends))
    return list(values)
