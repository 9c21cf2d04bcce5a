"""Notices rows that are unlike a model's training rows: another unit, a new name, a lost column.

Sites differ, so a warning takes more than a shift: values where training had next to none.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr

from jaxdgp.data.tabular import blank_codes, dates
from jaxdgp.data.tabular.kinds import FEWEST_UNITS, LIMIT
from jaxdgp.data.tabular.rare import PerUnit, coarse, common_levels
from jaxdgp.data.tabular.raw import Columns
from jaxdgp.data.tabular.ticks import boxes
from jaxdgp.errors import some

# The entry of an encoding. A private one has none, and is judged by the mean and the deviation.
KEY = "usual"
_TAIL = 0.02
# The range leaves out the most extreme units, who must be a small part.
_UNITS_FOR_A_RANGE = 10 * FEWEST_UNITS
_FEW_ROWS = 5
_BY_CHANCE = 1e-3
_MOST_WARNINGS = 10
# In deviations. Training's dates end within two if they are spread evenly.
_FAR_DATE = 4


class Usual(NamedTuple):
    """A column in the training rows.

    Attributes:
      filled: the share that is not blank, at the source where that is least.
      nonzero: likewise, the share of those that is not 0.
      low, high: the range of all numbers but 0, less the tails. No unit changes a 0, and it often
        stands for "not measured". None if too few rows tell.
    """

    filled: float
    nonzero: float = 0.0
    low: float | None = None
    high: float | None = None


def describe_rows(columns: Columns, per_unit: PerUnit, sites: np.ndarray) -> dict[str, list[float]]:
    """What is `Usual` for each column of the training rows, which are of the ``sites``."""
    sites = np.unique(sites, return_inverse=True)[1]
    pairs = sites * per_unit.count + per_unit.codes

    def least(marked: np.ndarray, among: np.ndarray) -> float:
        units = np.bincount(np.unique(pairs[among]) // per_unit.count, minlength=sites.max() + 1)
        counts, hits = (np.bincount(sites, each)[units >= FEWEST_UNITS] for each in (among, marked))
        return round(float((hits / counts).min()), 2) if len(counts) else 0.0

    found = {}
    for name, values in _each(columns):
        filled = ~np.isnan(values)
        nonzero = filled & (values != 0)
        ends: list[float] = []
        if len(np.unique(per_unit.codes[nonzero])) >= _UNITS_FOR_A_RANGE:
            low, high = np.quantile(values[nonzero], [_TAIL, 1 - _TAIL])
            low = max(low, -per_unit.tenth_largest(np.where(nonzero, -values, -np.inf)))
            high = min(high, per_unit.tenth_largest(np.where(nonzero, values, -np.inf)))
            spreads = np.minimum((high - low) / 4, np.abs([low, high]))
            ends = coarse(np.array([low, high]), spreads).tolist()
        found[name] = [least(filled, np.ones_like(filled)), least(nonzero, filled), *ends]
    return found


def _each(columns: Columns) -> Iterator[tuple[str, np.ndarray]]:
    """Numbers, and then categories as 0. A blank is NaN."""
    for index, values in enumerate(columns.numbers.T):
        yield columns.number_name(index), values.astype(float)
    for name, cells in columns.categories.items():
        yield name, np.where(cells == "", np.nan, 0.0)


def unknown_categories(
    columns: Columns,
    encoding: Mapping[str, Any],
    share: float = 0.0,
    units: np.ndarray | None = None,
) -> list[str]:
    """A warning for each column in which more than a share of the rows has an unknown category.

    Args:
      units: each row's patient, if the warning is for a report, which names no rare value.
    """
    found = []
    for name, levels in encoding.get("categories", {}).items():
        rows, cells = boxes(columns.categories[name])
        new = ~cells.isin(["", *levels])
        if new.sum() > share * len(cells):
            unknown = cells[new]
            named = unknown.unique() if units is None else common_levels(unknown, units[rows[new]])
            values = some(value[:40] for value in sorted(named)) or "rare ones"
            found.append(
                f"In '{name}', values that the model does not know count as blank: {values}."
            )
    return found


def unknown_codes(columns: Columns, encoding: Mapping[str, Any]) -> list[str]:
    """A warning for each column with a code for a blank that has no feature, and was not named."""
    known = blank_codes.blanked(columns.numbers, blank_codes.own_codes(encoding))
    new = np.isnan(blank_codes.without_codes(known, encoding)) & ~np.isnan(known)
    return [
        f"In '{columns.number_name(place)}', codes far from all else count as blank: "
        f"{some(columns.show(place, code) for code in np.unique(known[new[:, place], place]))}."
        for place in np.flatnonzero(new.any(0)).tolist()
    ]


def unlike_training(columns: Columns, encoding: Mapping[str, Any]) -> list[str]:
    """A warning for each column of new rows that the model is likely to misread."""
    found = unknown_categories(columns, encoding) + unknown_codes(columns, encoding)
    numbers, values = encoding["numbers"], blank_codes.without_codes(columns.numbers, encoding)
    columns = dataclasses.replace(columns, numbers=values)
    for index, (name, values) in enumerate(_each(columns)):
        usual = Usual(*encoding[KEY][name]) if KEY in encoding else None
        # A column that was constant has no bearing on the model.
        if index < len(numbers["scale"]) and not numbers["scale"][index]:
            continue
        warning = _lost(name, values, usual)
        if columns.kinds.get(name) in dates.LAYOUTS:
            scores = np.abs(values - numbers["mean"][index]) * numbers["scale"][index]
            if 2 * np.sum(scores > _FAR_DATE) > np.sum(scores >= 0):
                warning = (
                    f"Most of '{name}' lies far outside the time that the model was trained on."
                )
        elif not warning and index < len(numbers["scale"]):
            moments = (numbers[key][index] for key in ("median", "mean", "scale"))
            warning = _other_unit(name, values[~np.isnan(values)], usual, *moments)
        found += [warning] if warning else []
    if len(found) > _MOST_WARNINGS + 1:
        more = len(found) - _MOST_WARNINGS
        found[_MOST_WARNINGS:] = [f"{more} more columns are unlike training's."]
    return found


def _too_few(count: int, total: int, share: float) -> bool:
    """Whether ``count`` of ``total`` rows is next to none, where a site had ``share`` or more."""
    few = total >= _FEW_ROWS and count <= total * min(0.1, share / 5)
    return few and bdtr(count, total, min(share, 0.8)) < _BY_CHANCE


def _lost(name: str, values: np.ndarray, usual: Usual | None) -> str | None:
    total, filled = len(values), int((~np.isnan(values)).sum())
    if _too_few(filled, total, usual.filled if usual else 0.5 * (not filled)):
        before = f", and at most {1 - usual.filled:.0%} of any training site's" if usual else ""
        return (
            f"'{name}' is blank in {total - filled:,} of {total:,} rows{before}. The model has to "
            "do without it. Was it lost on the way?"
        )
    if usual and usual.low is not None and usual.high is not None:
        nonzero = int(np.count_nonzero(np.nan_to_num(values)))
        measured = 0 < usual.low < usual.high and usual.nonzero > 0.5
        if measured and _too_few(nonzero, filled, usual.nonzero):
            return (
                f"'{name}' is 0 in {filled - nonzero:,} of {total:,} rows, and was mostly from "
                f"{usual.low:.4g} to {usual.high:.4g} in training. Does 0 stand for a blank?"
            )
    return None


def _other_unit(
    name: str, values: np.ndarray, usual: Usual | None, median: float, mean: float, scale: float
) -> str | None:
    cut_off = np.abs(values - mean) * scale >= LIMIT
    if usual and usual.low is not None and usual.high is not None:
        low, high, counted = usual.low, usual.high, values != 0
    else:
        low, high = min(median, mean) - 2 / scale, max(median, mean) + 2 / scale
        positive = median * scale > 1
        low, counted = (max(low, median / 4) if positive else low), (values != 0) | (not positive)
    far = cut_off
    if low > 0:
        # As many times beyond the range as its top is above its bottom. Long tails stay within.
        factor = max(high / low, 2)
        far = (values > 0) & ((values < low / factor) | (values > high * factor))
        far = far | cut_off & (values < high)
    outside = counted & ((values < low) | (values > high))
    total, inside = np.count_nonzero(counted), np.count_nonzero(counted & ~outside)
    if 2 * far.sum() > total:
        which, odd = "Most", values[far]
    elif total >= _FEW_ROWS and 3 * inside < total and bdtr(inside, total, 0.8) < _BY_CHANCE:
        which, odd = "Most", values[outside]
    elif far.sum() >= max(_FEW_ROWS, len(values) / 10):
        which, odd = f"{far.sum():,}", values[far]
    else:
        return None
    return (
        f"{which} values of '{name}' are far from those seen in training: around "
        f"{np.median(odd):.4g}, against {median:.4g}. Is the unit the same?"
    )
