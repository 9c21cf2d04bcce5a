"""Corrects a private model's probabilities, with differential privacy.

In DP-SGD, clipping shortens the gradients of the rows that a model gets wrong, which are mostly a
rare class's. So the model becomes too sure, and all but never expects that class. One factor on the
logits and a shift for each class undo that.
"""

import math

import numpy as np
from scipy import optimize, special

# With two classes: the log-odds at which the rows of each are counted.
_STEPS = np.array([0.5, 1, 2, 3, 4, 6, 8, 12, 17, 24, 32])
_KNOTS = np.concatenate([-_STEPS[::-1], [0], _STEPS])
# With more classes: the logarithms of the factors that are tried.
_TRIED = np.linspace(-3, 2, 11)
_ROUNDS = 3
_RELEASES = 2 + _ROUNDS
# A patient counts for up to so many rows, as far as the patients are many enough for the noise.
_MOST_ROWS, _UNITS_A_ROW = 16, 500


def calibrate(
    logits: np.ndarray,
    labels: np.ndarray,
    units: np.ndarray,
    *,
    rows_differ: bool,
    mu: float,
    rng: np.random.Generator,
) -> tuple[float, np.ndarray, float]:
    """The factor, the shifts that follow it, and the second class's noisy frequency.

    Args:
      units: each row's, from 0.
      rows_differ: whether a unit's rows are visits or views, which all count, and not copies.
    """
    sizes = np.bincount(units)
    most = np.clip(len(sizes) * mu / _UNITS_A_ROW, 1, _MOST_ROWS) if rows_differ else 1
    # A unit's weights add up to at most 1, and each row adds a vector of at most its weight.
    weights = 1 / np.maximum(sizes, most)[units]
    noise = math.sqrt(_RELEASES) / mu

    def released(sums: np.ndarray) -> np.ndarray:
        return sums + rng.normal(0, noise, sums.shape)

    logits = np.nan_to_num(logits.astype(np.float64), posinf=0, neginf=0)
    if logits.shape[1] == 2:
        factor = _slope(released(_by_odds(logits, labels, weights)), noise)
    else:
        factor = _balance(released(_overconfidence(logits, labels, weights)), noise)
    counts = released(np.bincount(labels, weights, logits.shape[1]))
    shifts = np.zeros(logits.shape[1])
    for _ in range(_ROUNDS):
        expected = released(weights @ special.softmax(factor * logits + shifts, 1))
        # Counts within the noise move nothing.
        shifts += np.log((counts.clip(0) + 2 * noise) / (expected.clip(0) + 2 * noise))
    counts = counts.clip(noise)
    return factor, shifts, float(counts[1] / counts.sum())


def _overconfidence(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Under each factor that is tried, how far the top class's chances exceed its hits."""
    hits = logits.argmax(1) == labels
    gaps = [special.softmax(np.exp(each) * logits, 1).max(1) - hits for each in _TRIED]
    return np.array(gaps) @ weights / math.sqrt(len(_TRIED))


def _balance(gaps: np.ndarray, noise: float) -> float:
    """The factor at which noisy gaps vanish. It stays near 1 where they say little."""
    fine = np.linspace(_TRIED[0], _TRIED[-1], 501)
    costs = (np.interp(fine, _TRIED, np.sort(gaps)) / noise) ** 2 + fine**2
    return float(np.exp(fine[costs.argmin()]))


def _by_odds(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``[2, knots]``, the second class first. A row is shared between the knots around it."""
    margins, hits = logits[:, 1] - logits[:, 0], labels == 1
    shares = (weights * np.interp(margins, _KNOTS, own) for own in np.eye(len(_KNOTS)))
    return np.array([(each[hits].sum(), each[~hits].sum()) for each in shares]).T


def _slope(counts: np.ndarray, noise: float) -> float:
    """Of a logistic curve through noisy counts. It stays near 1 where they say little."""
    # A knot whose count may be all noise would have a say far beyond its rows.
    seen = counts.sum(0) > 3 * noise
    (hits, misses), margins = counts[:, seen], _KNOTS[seen]

    def residuals(guess: np.ndarray, spread: np.ndarray) -> np.ndarray:
        chance = special.expit(np.exp(guess[0]) * margins + guess[1])
        return np.append((hits - chance * (hits + misses)) / spread, guess)

    rate = (hits.clip(0) + 1) / (hits.clip(0) + misses.clip(0) + 2)
    spread = np.sqrt((hits + misses) * rate * (1 - rate) + noise**2)
    return float(np.exp(optimize.least_squares(residuals, np.zeros(2), args=(spread,)).x[0]))
