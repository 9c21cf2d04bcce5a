"""A table's encoding, fitted with differential privacy. Each unit gives it one row.

Every column gets an equal part of the budget. In each release, adding a unit moves a vector by a
length of at most 1, and Gaussian noise hides that.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jaxdgp.data.tabular.kinds import FEWEST_UNITS
from jaxdgp.data.tabular.raw import Columns

# The bins of the first histogram: the powers of two that measurements have, of either sign.
_OCTAVES = 2.0 ** np.arange(-30, 64)
_EDGES = np.concatenate([-_OCTAVES[::-1], _OCTAVES])
# Parts of a numeric column's budget: the first histogram, each closer look, and the moments.
_FIRST, _CLOSER, _MOMENTS = 0.4, (0.08, 0.08, 0.08), 0.36
_CLOSER_BINS = 32
# In deviations of the noise: the fullest bin shows that a column has values, and others add to it.
_FULLEST, _FULL = 3.7, 4.5


def table_encoding(
    table: Columns,
    exact: Mapping[str, Any],
    width: int,
    *,
    mu: float,
    delta: float,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """The whole encoding, of ``width`` features. Of the ``exact`` one it takes only the names."""
    numbers, levels = private_encoding(
        table.numbers,
        table.categories,
        slots=width - table.numbers.shape[1],
        fewest=FEWEST_UNITS,
        mu=mu,
        delta=delta,
        rng=rng,
    )
    names = {key: exact[key] for key in ("id", "input", "columns") if key in exact}
    if not table.names:
        return {**names, "numbers": numbers}
    named = {"columns": list(table.number_names), **numbers}
    return {**names, "numbers": named, "categories": levels, "width": width}


def private_encoding(
    numbers: np.ndarray,
    categories: Mapping[str, pd.Categorical],
    *,
    slots: int,
    fewest: int,
    mu: float,
    delta: float,
    rng: np.random.Generator,
) -> tuple[dict[str, list[float]], dict[str, list[str]]]:
    """The encoding of the ``[units, columns]`` numbers, and the levels of each category.

    Args:
      slots: the most levels, of all columns together.
      fewest: the units that a level or a range needs, whatever the noise.
      delta: the chance that one unit's presence decides whether some level can appear at all.
    """
    noise = math.sqrt(numbers.shape[1] + len(categories)) / mu
    fitted = [_centre_and_scale(each[~np.isnan(each)], noise, fewest, rng) for each in numbers.T]
    centres, scales = ([each[at] for each in fitted] for at in (0, 1))
    # The Gaussian sparse histogram of Wilkins, Kifer, Zhang and Karrer, 2024.
    threshold = fewest - noise * special.ndtri(delta / max(len(categories), 1))
    found = []
    for name, cells in categories.items():
        counts = cells.value_counts()
        counts = counts[(counts >= fewest) & (counts.index != "")]
        noisy = counts + rng.normal(0, noise, len(counts))
        found += [(count, name, level) for level, count in noisy.items() if count >= threshold]
    kept = sorted(found, reverse=True)[:slots]
    levels = {name: sorted(level for _, own, level in kept if own == name) for name in categories}
    return {"median": centres, "mean": centres, "scale": scales}, levels


def _centre_and_scale(
    values: np.ndarray, noise: float, fewest: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Zeros if too few units have a value. No bounds are known, so histograms find some first."""
    values = values.astype(np.float64)

    def histogram(edges: np.ndarray, share: float) -> tuple[np.ndarray, float]:
        counts = np.histogram(values.clip(edges[0], edges[-1]), edges)[0]
        deviation = noise / math.sqrt(share)
        return counts + rng.normal(0, deviation, len(counts)), deviation

    def full_bins(counts: np.ndarray, deviation: float) -> np.ndarray:
        if counts.max() < fewest + _FULLEST * deviation:
            return np.zeros(0, int)
        return np.flatnonzero(counts >= min(counts.max(), fewest + _FULL * deviation))

    counts, deviation = histogram(_EDGES, _FIRST)
    if not len(full := full_bins(counts, deviation)):
        return 0.0, 0.0
    total = counts[full].sum()
    low, high = _EDGES[full[0]], _EDGES[full[-1] + 1]
    if max(-low, high) == _OCTAVES[0]:  # All that shows is 0, as in a flag that is seldom set.
        return 0.0, 0.0
    low, high = low - (high - low) / 4, high + (high - low) / 2
    for share in _CLOSER:
        edges = np.linspace(low, high, _CLOSER_BINS + 1)
        counts, deviation = histogram(edges, share)
        full = full_bins(counts, deviation)
        if len(full) and counts[full].sum() >= 0.9 * total:
            low, high = edges[max(full[0] - 1, 0)], edges[min(full[-1] + 2, _CLOSER_BINS)]
    middle, reach = (low + high) / 2, (high - low) / 2
    scores = ((values - middle) / reach).clip(-1, 1)
    deviation = noise * math.sqrt(3 / _MOMENTS)
    sums = np.array([len(scores), scores.sum(), scores @ scores]) + rng.normal(0, deviation, 3)
    count = max(sums[0], total, 1)
    mean = float(np.clip(sums[1] / count, -1, 1))
    # A spread below the noise cannot be told, and too small a one would blow the column up.
    variance = float(np.clip(sums[2] / count - mean**2, min(deviation / count, 1), 1))
    return float(middle + reach * mean), float(1 / (reach * math.sqrt(variance)))
