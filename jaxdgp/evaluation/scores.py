"""Each row's score under the attacks that need only the model's own outputs.

Multi-label rows count as independent yes-or-no predictions: their losses and entropies add up.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from jaxdgp import attacks

# Small enough to stay in the cache, and for BLAS not to wake its threads.
_CELLS_PER_BLOCK = 2**14


def in_blocks(function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """Applies a row-wise function to float64 logits (the first array) in bounded memory."""
    logits, *others = arrays
    size = max(_CELLS_PER_BLOCK // logits.shape[1], 1)
    blocks = [slice(start, start + size) for start in range(0, len(logits), size)]
    return np.concatenate(
        [function(logits[b].astype(np.float64), *(other[b] for other in others)) for b in blocks]
    )


def probabilities(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    return special.expit(logits) if multi_label else special.softmax(logits, axis=1)


def is_correct(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A multi-label row is correct when all of its labels are."""
    return logits.argmax(1) == labels if labels.ndim == 1 else ((logits > 0) == labels).all(1)


def margins(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The log-odds of the true class, or of the whole true set of labels."""
    # Rounding keeps equal predictions tied whatever the order in which their classes were added.
    return in_blocks(attacks.margin if labels.ndim == 1 else _joint_margin, logits, labels).round(
        11
    )


def plain_scores(logits: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Scores by attack, higher for members. The loss attack ranks by the margin."""

    def entropies(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if labels.ndim == 2:
            logits = np.stack([np.zeros_like(logits), logits], axis=-1)
        both = np.stack([attacks.entropy(logits), attacks.modified_entropy(logits, labels)], 1)
        return both if labels.ndim == 1 else both.sum(-1)

    mantissa, exponent = np.frexp(in_blocks(entropies, logits, labels))
    entropy, modified = np.ldexp(mantissa.round(11), exponent).T
    return {"loss": margins(logits, labels), "entropy": -entropy, "modified_entropy": -modified}


def _joint_margin(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    each = np.where(labels, logits, -logits)
    loss = np.logaddexp(0, -each).sum(1)
    # Where the loss underflows, the odds against are those of any one label being wrong.
    limit = -special.logsumexp(-each, axis=1)
    return np.where(loss > 1e-100, -loss - np.log(-np.expm1(-np.maximum(loss, 1e-100))), limit)
