"""``train.keep=earliest``: the first model that is within one standard error of the best.

Leakage goes on rising after accuracy has stopped. Accuracy alone can be flat from the start, as
with a rare outcome or an easy task, so the Brier score and any AUC must be within their noise too.
"""

from typing import Any

import numpy as np
from scipy import special

from jaxdgp.training.validation import auc

# By step: the models that may yet be the earliest, with their `scores` and the errors of those.
Rivals = dict[str, dict[str, Any]]


def scores_and_errors(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """``[2, scores]``, of which higher is better. One row's worth is added to each error."""
    chances = special.softmax(logits.astype(np.float64), 1)
    chances[np.arange(len(labels)), labels] -= 1
    by_row = logits.argmax(1) == labels, 1 - np.square(chances).sum(1) / 2
    found = [(each.mean(), each.var(), len(each)) for each in by_row]
    if (area := auc(logits, labels)) is not None:
        # Hanley and McNeil's variance, 1982, as it is where one class is much the smaller.
        found.append((area, area**2 * (1 - area) / (1 + area), np.bincount(labels).min()))
    scores, variances, counts = np.array(found).T
    return np.stack([scores, np.sqrt(variances / counts + counts**-2)])


def admit(rivals: Rivals, step: int, new: dict[str, Any]) -> Rivals:
    """The rivals after one more validation, earliest first.

    If no model is within the noise on every score, the nearest stays.
    """
    # A model that is no better than an earlier one can never come before it.
    if not any((each["scores"][0] >= new["scores"][0]).all() for each in rivals.values()):
        rivals = {**rivals, str(step): new}
    steps = sorted(rivals, key=int)
    scores, errors = np.stack([rivals[each]["scores"] for each in steps], 1)
    best = scores.argmax(0), np.arange(scores.shape[1])
    behind = ((scores[best] - scores) / errors[best]).max(1)
    stays = behind <= max(1, behind.min())
    return {each: rivals[each] for each, own in zip(steps, stays, strict=True) if own}
