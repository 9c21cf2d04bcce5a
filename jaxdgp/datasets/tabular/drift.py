"""Notices rows that are unlike a model's training rows: another unit, a new name, a lost column.

Sites differ, so a warning takes more than a shift: values where training had next to none.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr

from jaxdgp.datasets.tabular import features
from jaxdgp.datasets.tabular.kinds import categories
from jaxdgp.tables.table import Table

# The entry of an encoding. Folders from before it are judged by the mean and the deviation.
KEY = "usual"
_TAIL = 0.02
_ROWS_FOR_A_RANGE = 20
_FEW_ROWS = 5
_BY_CHANCE = 1e-3
_MOST_WARNINGS = 10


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


def describe_rows(
    data: Table | np.ndarray, encoding: Mapping[str, Any], rows: np.ndarray, domains: np.ndarray
) -> dict[str, list[float]]:
    """What is `Usual` for each column in the training ``rows``. ``domains`` has every row's."""
    sites = np.unique(domains[rows], return_inverse=True)[1]

    def least(marked: np.ndarray, among: np.ndarray) -> float:
        counts = np.bincount(sites, among)
        shares = np.bincount(sites, marked)[counts > 0] / counts[counts > 0]
        return round(float(shares.min(initial=1)), 3)

    found = {}
    for name, values in _columns(data, encoding):
        filled = ~np.isnan(values := values[rows])
        nonzero = filled & (values != 0)
        ends: list[float] = []
        if nonzero.sum() >= _ROWS_FOR_A_RANGE:
            ends = np.quantile(values[nonzero], [_TAIL, 1 - _TAIL]).tolist()
        found[name] = [least(filled, np.ones_like(filled)), least(nonzero, filled), *ends]
    return found


def _columns(data: Table | np.ndarray, encoding: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Numbers, and then categories as 0. A blank is NaN."""
    if isinstance(data, np.ndarray):
        yield from ((f"column {index}", each.astype(float)) for index, each in enumerate(data.T))
        return
    names = encoding["numbers"]["columns"]
    yield from zip(names, features.numbers_of(data, names).T, strict=True)
    for name in encoding["categories"]:
        yield name, np.where(categories(data, name) == "", np.nan, 0.0)


def unlike_training(data: Table | np.ndarray, encoding: Mapping[str, Any]) -> list[str]:
    """A warning for each column of new rows that the model is likely to misread."""
    found, numbers = [], encoding["numbers"]
    for index, (name, values) in enumerate(_columns(data, encoding)):
        usual = Usual(*encoding[KEY][name]) if KEY in encoding else None
        # A column that was constant has no bearing on the model.
        if index < len(numbers["scale"]) and not numbers["scale"][index]:
            continue
        warning = _lost(name, values, usual)
        if not warning and index < len(numbers["scale"]):
            moments = (numbers[key][index] for key in ("median", "mean", "scale"))
            warning = _other_unit(name, values[~np.isnan(values)], usual, *moments)
        found += [warning] if warning else []
    if isinstance(data, Table):
        found = features.unknown_categories(data, encoding, np.arange(len(data))) + found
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
    cut_off = np.abs(values - mean) * scale >= features.LIMIT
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
