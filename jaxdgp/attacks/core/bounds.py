"""The least epsilon that an attack's success proves."""

import numpy as np
from scipy import special


def epsilon_from_errors(
    false_positives: np.ndarray | int,
    false_negatives: np.ndarray | int,
    rows: int,
    delta: float = 0.0,
    risk: float = 0.025,
) -> np.ndarray:
    """The least epsilon that allows so few errors on ``rows`` a side (Kairouz et al., 2015).

    Each error rate is raised to its one-sided Clopper-Pearson bound at ``risk``.
    """

    def upper(errors: np.ndarray) -> np.ndarray:
        bound = special.betaincinv(errors + 1, np.maximum(rows - errors, 1), 1 - risk)
        return np.where(errors < rows, bound, 1.0)

    fpr, fnr = upper(np.asarray(false_positives)), upper(np.asarray(false_negatives))
    ratio = np.maximum((1 - delta - fpr) / fnr, (1 - delta - fnr) / fpr)
    return np.log(np.maximum(ratio, 1.0))
