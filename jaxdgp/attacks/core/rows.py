"""Scores for all of a model's rows, on the host and in bounded memory.

A multi-label row counts as independent yes-or-no predictions, whose losses and entropies add up.
Its unknown labels, marked -1, are left out.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from jaxdgp.attacks.core.arrays import namespace
from jaxdgp.attacks.core.scores import margin, one_hot

# Small enough to stay in the cache, and for BLAS not to wake its threads.
_CELLS_PER_BLOCK = 2**14
# About that of a trained network's logits.
_TYPICAL_LEAD = 5.0


def in_blocks(function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """Applies a row-wise function to float64 logits (the first array) in bounded memory."""
    logits, *others = arrays
    size = max(_CELLS_PER_BLOCK // logits.shape[1], 1)
    blocks = [slice(start, start + size) for start in range(0, len(logits), size)]
    # NumPy adds along a few classes much faster where each class's column is in one piece.
    parts = (
        (logits[b].astype(np.float64, order="F"), *(each[b] for each in others)) for b in blocks
    )
    return np.concatenate([function(*part) for part in parts])


def probabilities(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    return special.expit(logits) if multi_label else special.softmax(logits, axis=1)


def rounded(logits: np.ndarray, multi_label: bool, digits: int) -> np.ndarray:
    """The logits that an attacker can work out from probabilities with so many decimals."""
    least = 0.25 * 10.0**-digits
    probs = probabilities(logits, multi_label).round(digits).clip(least, 1 - least)
    return special.logit(probs) if multi_label else np.log(probs)


def is_correct(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A multi-label row is correct when all of its known labels are."""
    if labels.ndim == 1:
        return logits.argmax(1) == labels
    return (((logits > 0) == labels) | (labels < 0)).all(1)


def margins(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The log-odds of the true class, or of the whole true set of labels."""
    # Rounding keeps equal predictions tied whatever the order in which their classes were added.
    return in_blocks(margin if labels.ndim == 1 else _joint_margin, logits, labels).round(11)


def scaled_margins(
    logits: np.ndarray, labels: np.ndarray, rows: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """`margins` at one standard sharpness, which is judged on ``rows``.

    Multiplying all logits by a number changes nothing.
    """
    leads = np.abs(in_blocks(_lead, logits[rows], labels[rows]))
    # A few huge logits must not set the scale, and nor must a mass of ties.
    typical = np.minimum(leads, np.quantile(leads, 0.9)).mean() or leads.mean() or 1.0
    return margins(logits * (_TYPICAL_LEAD / typical), labels)


def _lead(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How far the true class is ahead of the best other one, or the least sure label ahead of 0."""
    if labels.ndim == 2:
        leads = np.where(labels < 0, np.inf, np.where(labels, logits, -logits)).min(1)
        return np.where(np.isfinite(leads), leads, 0)
    is_label = one_hot(labels, logits.shape[1])
    return np.where(is_label, logits, 0).sum(1) - np.where(is_label, -np.inf, logits).max(1)


def _joint_margin(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    each = np.where(labels < 0, np.inf, np.where(labels, logits, -logits))
    # A row with no known label enters no contrast, but needs a finite score.
    each[(labels < 0).all(1), 0] = 0
    loss = np.logaddexp(0, -each).sum(1)
    # Where the loss underflows, the odds against are those of any one label being wrong.
    limit = -special.logsumexp(-each, axis=1)
    return np.where(loss > 1e-100, -loss - np.log(-np.expm1(-np.maximum(loss, 1e-100))), limit)


def summed(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray], logits: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """A function of one prediction's logits and label, added up over each row's predictions.

    JAX arrays, which only a fleet gives and which have one label a row, stay on the device.
    """

    def block(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if labels.ndim == 1:
            return function(logits, labels)
        pairs = np.stack([np.zeros_like(logits), logits], axis=-1)
        return (function(pairs, labels) * (labels >= 0)).sum(-1)

    if namespace(logits) is not np:
        return function(logits, labels)
    # As in `margins`, but these can be tiny, so it is their significant digits that are rounded.
    mantissa, exponent = np.frexp(in_blocks(block, logits, labels))
    return np.ldexp(mantissa.round(11), exponent)
