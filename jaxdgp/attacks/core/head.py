"""Who was trained on, as far as the weights of a linear last layer tell.

Near an optimum, the members' gradients ``features x residual`` add up to a multiple of the weights.
So, away from the weights, the sum over all candidates is that of the non-members alone, and least
squares says who is in it. It is a relative of the attack of Suri, Zhang and Evans (2024).
"""

import numpy as np
from scipy import special
from scipy.sparse import linalg

# Both are shares of the mean eigenvalue: of the features' scatter, and of the gradients'.
_WHITENING_RIDGE, _RIDGE = 0.01, 0.01
_STEPS = 30


def head_signals(
    features: np.ndarray, kernel: np.ndarray, logits: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """``[2, n]``, higher for members: by the equations of cross-entropy, and of least squares.

    The second are those of ridge regression and of linear discriminant analysis, whose weights are
    a regression's times a small matrix. They hold at any scale of the logits.

    Args:
      features: ``[n, width]`` of every row that may have been trained on.
      kernel: ``[width, outputs]`` the weights.
      logits: ``[n, classes]``.
      labels: ``[n]`` integer classes.
    """
    features = features - features.mean(0)
    wanted = np.eye(logits.shape[1])[labels]
    by_softmax = wanted - special.softmax(logits.astype(float), axis=1)
    given = np.c_[logits - logits.mean(0), np.ones(len(logits))]
    by_squares = wanted - given @ np.linalg.lstsq(given, wanted, rcond=1e-6)[0]
    # The regression's own shrinkage is unknown. Another would move its sum along these.
    shrunk = features.T @ (features @ kernel)
    return np.stack(
        [
            _members(_without(features, kernel), by_softmax),
            _members(_without(features, kernel, shrunk), by_squares),
        ]
    )


def _without(features: np.ndarray, *directions: np.ndarray) -> np.ndarray:
    """The features, less their parts along some ``[width, any]`` directions."""
    alike = [each / (np.linalg.norm(each) or 1) for each in directions]
    basis, sizes, _ = np.linalg.svd(np.hstack(alike), full_matrices=False)
    basis = basis[:, sizes > 1e-5]
    # Where nothing is left, rounding errors must not stand in for it.
    return features - features @ basis @ basis.T if basis.shape[1] < len(basis) else 0 * features


def _members(features: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Less the fit of a regression of ones on the gradients, which are never formed."""
    residuals = residuals.astype(np.float32)
    sizes = np.square(residuals).sum(1)
    values, vectors = np.linalg.eigh(np.float64((features.T * sizes) @ features))
    if not values.mean() > 0:
        return np.zeros(len(features), np.float32)
    whitening = vectors / np.sqrt(values + _WHITENING_RIDGE * values.mean())
    features = features.astype(np.float32) @ whitening.astype(np.float32)
    count = features.shape[1] * residuals.shape[1]
    ridge = _RIDGE * np.square(features).sum(1) @ sizes / count

    def along(weights: np.ndarray) -> np.ndarray:
        return (features @ weights.reshape(features.shape[1], -1) * residuals).sum(1)

    def curved(weights: np.ndarray) -> np.ndarray:
        return (features.T @ (along(weights)[:, None] * residuals)).ravel() + ridge * weights

    curvature = linalg.LinearOperator((count, count), curved, dtype=np.float32)
    return -along(linalg.cg(curvature, (features.T @ residuals).ravel(), maxiter=_STEPS)[0])
