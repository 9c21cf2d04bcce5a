"""Estimates whose 95% intervals treat objects or patients, not rows, as independent.

Every statistic here is, to first order, a sum of one term a row. The terms are added up within a
*unit* (a patient, else an object, else the row) and the variance is taken across units.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from jaxdgp.types import GROUPS, Errors, Measure


@dataclasses.dataclass(frozen=True, eq=False)
class Share:
    """A statistic between 0 and 1.

    Attributes:
      errors: each unit's share of the statistic's error.
      units: how many independent units it rests on.
    """

    value: float
    errors: np.ndarray
    units: int

    @property
    def effective_rows(self) -> float:
        """How many independent coin flips would be as precise."""
        variance = float(np.square(self.errors).sum()) * self.units / max(self.units - 1, 1)
        spread = self.value * (1 - self.value)
        # A perfect or constant result shows no variance, yet proves only so much.
        return spread / variance if min(variance, spread) > 1e-15 else self.units

    def measure(self, metric: str, slice: str = "", groups: np.ndarray | None = None) -> Measure:
        """With its `Errors`, if ``groups`` gives each unit's group."""
        low, high = wilson(self.value, self.effective_rows, self.units)
        errors = None if groups is None else grouped(self.errors, groups, self.units)
        return Measure(metric, self.value, low, high, slice, errors)


def grouped(errors: np.ndarray, groups: np.ndarray, units: int) -> Errors:
    """Sums the units' ``errors`` within their ``groups``."""
    return Errors(np.bincount(groups[: len(errors)], errors, GROUPS).tolist(), int(units))


@functools.lru_cache(maxsize=1024)
def quantile(units: int) -> float:
    """Student's, for a 95% interval."""
    return float(special.stdtrit(max(units - 1, 1), 0.975))


def wilson(share: float, rows: float, units: int) -> tuple[float, float]:
    """Wilson's interval of a share of ``rows``, with Student's quantile for few ``units``."""
    if units < 2:
        return 0.0, 1.0
    pull = quantile(units) ** 2 / rows
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return min(max(centre - reach, 0.0), share), max(min(centre + reach, 1.0), share)


def mean(values: np.ndarray, units: np.ndarray, weights: np.ndarray | None = None) -> Share:
    """The weighted mean of values between 0 and 1. ``units`` holds an integer a row."""
    weights = np.ones(len(values)) if weights is None else weights
    total = weights.sum()
    value = as_share((weights * values).sum() / total)
    errors = np.bincount(units, weights * (values - value) / total)
    return Share(value, errors, count_units(units))


def average(estimates: Sequence[Share], units: int) -> Share:
    """The plain mean of estimates, which may share units: of domains, classes or two sides."""
    errors = np.zeros(max(len(estimate.errors) for estimate in estimates))
    for estimate in estimates:
        errors[: len(estimate.errors)] += estimate.errors / len(estimates)
    return Share(as_share(np.mean([estimate.value for estimate in estimates])), errors, units)


def balanced_mean(values: np.ndarray, classes: np.ndarray, units: np.ndarray) -> Share:
    """The mean over classes of the mean within each: balanced accuracy, for one."""
    counts = np.bincount(classes)
    means = np.bincount(classes, values) / np.maximum(counts, 1)
    present = np.count_nonzero(counts)
    errors = np.bincount(units, (values - means[classes]) / counts[classes] / present)
    return Share(as_share(means.sum() / present), errors, count_units(units))


def count_units(units: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(units)))


def as_share(value: float | np.floating) -> float:
    """Clears rounding error, so that chance reads as 0.5 and certainty as 1."""
    return min(max(round(float(value), 14), 0.0), 1.0)
