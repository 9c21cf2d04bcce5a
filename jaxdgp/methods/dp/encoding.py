"""A table's encoding, fitted with differential privacy. Each unit gives it one row.

Every column gets an equal part of the budget. In each release, adding a unit moves a vector by a
length of at most 1, and Gaussian noise hides that.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from jaxdgp.data.tabular import blank_codes, ticks
from jaxdgp.data.tabular.features import scale_and_limit
from jaxdgp.data.tabular.kinds import FEWEST_UNITS, LIMIT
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
        {name: _one_box_each(cells, rng) for name, cells in table.categories.items()},
        slots=width - table.numbers.shape[1] - table.room_for_codes,
        fewest=FEWEST_UNITS,
        mu=mu,
        delta=delta,
        rng=rng,
        named=table.blanks,
    )
    found, room = (
        numbers.pop("codes"),
        width - table.numbers.shape[1] - sum(map(len, levels.values())),
    )
    codes, named_blanks = (
        found[:room],
        [list(pair) for pair in table.blanks if list(pair) not in found],
    )
    encoding = {key: exact[key] for key in ("id", "input", "columns") if key in exact} | {
        "numbers": numbers,
        "codes": codes,
        "blanks": found[room:] + named_blanks,
        "far_codes": list(blank_codes.FAR_CODES),
        "width": width,
    }
    if not table.names:
        return encoding
    named = {"columns": list(table.number_names), **numbers}
    return encoding | {"numbers": named, "categories": levels, "kinds": dict(table.kinds)}


def _one_box_each(cells: pd.Categorical, rng: np.random.Generator) -> pd.Categorical:
    """One of each unit's ticks, drawn at random, so that a unit adds 1 to one count."""
    rows, boxes = ticks.boxes(cells)
    counts = np.bincount(rows)
    return boxes if len(boxes) == len(cells) else boxes[counts.cumsum() - 1 - rng.integers(counts)]


def private_encoding(
    numbers: np.ndarray,
    categories: Mapping[str, pd.Categorical],
    *,
    slots: int,
    fewest: int,
    mu: float,
    delta: float,
    rng: np.random.Generator,
    named: Sequence[tuple[int, float]] = (),
) -> tuple[dict[str, list[Any]], dict[str, list[str]]]:
    """The encoding of the ``[units, columns]`` numbers with their codes, and categories' levels.

    Args:
      slots: the most levels, of all columns together.
      fewest: the units that a level or a range needs, whatever the noise.
      delta: the chance that one unit's presence decides whether some level can appear at all.
      named: the pairs of a column's place and a code for a blank that the user gave.
    """
    noise = math.sqrt(numbers.shape[1] + len(categories)) / mu
    fitted = [
        _fit_column(each, [code for at, code in named if at == place], noise, fewest, rng)
        for place, each in enumerate(numbers.T)
    ]
    centres = [each.centre for each in fitted]
    scales = {"scale": [each.scale for each in fitted], "limit": [each.limit for each in fitted]}
    codes = [[place, code] for place, each in enumerate(fitted) for code in each.codes]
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
    return {"median": centres, "mean": centres, **scales, "codes": codes}, levels


class _Fitted(NamedTuple):
    """The centre and the scale are 0 if too few units have a value."""

    codes: list[float]
    centre: float = 0.0
    scale: float = 0.0
    limit: float = LIMIT


def _full_bins(counts: np.ndarray, fewest: int, deviation: float) -> np.ndarray:
    if counts.max() < fewest + _FULLEST * deviation:
        return np.zeros(0, int)
    return np.flatnonzero(counts >= min(counts.max(), fewest + _FULL * deviation))


def _first_look(
    values: np.ndarray, named: list[float], fewest: int, deviation: float, rng: np.random.Generator
) -> tuple[np.ndarray, list[float]]:
    """Noisy counts between the `_EDGES`, and the codes for a blank, which are left out of them.

    Every number that could be a code has a bin of its own, so a unit still adds 1 to one count.
    """
    candidates = list(map(float, dict.fromkeys([*blank_codes.CANDIDATES, *named])))
    own, matches = blank_codes.single(candidates), blank_codes.single(values)
    bins = np.searchsorted(_EDGES[1:-1], values, "right")
    for place in np.flatnonzero(np.isin(own, matches)):
        bins[matches == own[place]] = len(_EDGES) - 1 + place
    size = len(_EDGES) - 1 + len(candidates)
    noisy = np.bincount(bins, minlength=size) + rng.normal(0, deviation, size)
    counts, extra = np.split(noisy, [len(_EDGES) - 1])
    least = fewest + _FULL * deviation
    held = {code: count for code, count in zip(candidates, extra, strict=True) if count >= least}
    codes = [code for code in held if code in named]
    if len(full := _full_bins(counts, fewest, deviation)):
        low, high = _EDGES[[full[0], full[-1] + 1]].round(8)
        others, step = [code for code in held if code not in named], min(high - low, 1) or 1
        codes += blank_codes.standing_apart(others, low, high, np.array([step]))
    for code in held.keys() - codes:
        counts[np.searchsorted(_EDGES[1:-1], code, "right")] += held[code]
    return counts, codes


def _fit_column(
    column: np.ndarray, named: list[float], noise: float, fewest: int, rng: np.random.Generator
) -> _Fitted:
    """No bounds are known, so histograms find some first."""
    values, deviation = column[~np.isnan(column)].astype(np.float64), noise / math.sqrt(_FIRST)
    counts, codes = _first_look(values, named, fewest, deviation, rng)
    values = values[~np.isin(blank_codes.single(values), blank_codes.single([*codes, *named]))]
    if not len(full := _full_bins(counts, fewest, deviation)):
        return _Fitted(codes)
    total = counts[full].sum()
    low, high = _EDGES[full[0]], _EDGES[full[-1] + 1]
    if max(-low, high) == _OCTAVES[0]:  # All that shows is 0, as in a flag that is seldom set.
        return _Fitted(codes)
    low, high = low - (high - low) / 4, high + (high - low) / 2
    for share in _CLOSER:
        edges = np.linspace(low, high, _CLOSER_BINS + 1)
        deviation = noise / math.sqrt(share)
        counts = np.histogram(values.clip(low, high), edges)[0]
        counts = counts + rng.normal(0, deviation, len(counts))
        full = _full_bins(counts, fewest, deviation)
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
    scale, limit = scale_and_limit(reach * math.sqrt(variance), count, len(column))
    return _Fitted(codes, float(middle + reach * mean), float(scale), float(limit))
