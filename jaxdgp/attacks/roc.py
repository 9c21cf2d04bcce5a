"""The ROC curve of a membership score, and the statistics read from it."""

from typing import NamedTuple

from jaxdgp.attacks.arrays import Array, namespace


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
    rising = -1.0 * xp.asarray(scores)
    order = xp.argsort(rising, stable=True)
    rising, member = rising[order], xp.asarray(member, dtype=bool)[order]
    mass = 1 if weights is None else xp.asarray(weights)[order]
    end_of_tie = xp.searchsorted(rising, rising, side="right") - 1

    def rate(side: Array) -> Array:
        accused = xp.cumsum(side * mass)
        return xp.concatenate([xp.zeros(1), accused[end_of_tie] / accused[-1]])

    return Roc(rate(~member), rate(member), xp.concatenate([xp.full(1, xp.inf), -rising]))
