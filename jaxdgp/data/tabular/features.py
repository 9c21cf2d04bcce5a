"""Turns a table's columns into features, by an encoding that is fitted once and stored as JSON.

Numbers come first: a blank takes the median, and each column is standardised. Then each category
or box has a column of its own, and a blank or unknown category is all zeros. Last, so has each of
a column's `blank_codes`.

An encoding leaves with the model, so nothing in it may rest on fewer than `FEWEST_UNITS` units:
patients, objects or distinct rows.
"""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxdgp.data.tabular import blank_codes, drift
from jaxdgp.data.tabular.kinds import FEWEST_UNITS, LIMIT
from jaxdgp.data.tabular.rare import PerUnit, coarse, common_levels
from jaxdgp.data.tabular.raw import MOST_CATEGORIES, Columns
from jaxdgp.data.tabular.ticks import boxes
from jaxdgp.errors import InputError, some
from jaxdgp.types import Dataset

# A column's precision: float32 holds its numbers exactly; or they have so few digits that each
# has a float32 of its own; or neither.
EXACT, SHORT, LONG = "float32", "short", "float64"
SHORT_DIGITS = 6
# A number counts as at most so many times as far from the median as the tenth farthest unit's.
_REACH = 3
# A column that under this share of the units fill is sparse. It is cut off at so many deviations,
# and has its full weight only from so many units on.
_SPARSE, _SPARSE_LIMIT, _SPARSE_UNITS = 0.25, 2, 100
_ROWS_AT_ONCE = 1 << 14


def fit_encoding(
    columns: Columns, units: np.ndarray, sites: np.ndarray
) -> tuple[dict[str, Any], list[str]]:
    """The encoding of training rows, and notes on it. ``units`` and ``sites`` name each row's."""
    per_unit = PerUnit(units)
    if per_unit.count < FEWEST_UNITS:
        raise InputError(
            f"The training rows are of {per_unit.count} patients or records, and a model that is "
            f"scaled to fewer than {FEWEST_UNITS} gives their values away. Add data; or, if its "
            "groups are not people, set data.group=none."
        )
    codes = blank_codes.fit_codes(columns.numbers, per_unit, columns.blanks)
    values = blank_codes.blanked(columns.numbers, blank_codes.own_codes(codes))
    columns = dataclasses.replace(columns, numbers=values)
    numbers, notes = _fit_numbers(values, per_unit), []
    encoding: dict[str, Any] = {"numbers": numbers}
    if columns.names:
        levels = {name: common_levels(each, units) for name, each in columns.categories.items()}
        encoding = {
            "columns": list(columns.names),
            "numbers": {"columns": list(columns.number_names), **numbers},
            "categories": {name: sorted(each[:MOST_CATEGORIES]) for name, each in levels.items()},
            "kinds": dict(columns.kinds),
        }
        notes = _rare_notes(columns, encoding) + [
            f"The column '{name}' has over {MOST_CATEGORIES} categories. Only the "
            f"{MOST_CATEGORIES} most common are told apart."
            for name, each in levels.items()
            if len(each) > MOST_CATEGORIES
        ]
        if not numbers["mean"] and not any(levels.values()):
            raise InputError(
                f"No value of {some(columns.names)} is shared by {FEWEST_UNITS} training records, "
                "so there is nothing that a model may learn from. Add data, or other columns."
            )
    notes += [
        f"In '{columns.number_name(place)}', {columns.show(place, code)} stands far from the rest. "
        "It counts as a code for a blank or a cap, and has a feature of its own."
        for place, code in codes["codes"]
        if (place, code) not in columns.blanks
    ]
    encoding |= codes | {"far_codes": list(blank_codes.FAR_CODES)}
    return encoding | {drift.KEY: drift.describe_rows(columns, per_unit, sites)}, notes


def _fit_numbers(values: np.ndarray, per_unit: PerUnit) -> dict[str, list[Any]]:
    fitted: dict[str, list[Any]] = {key: [] for key in ("median", "mean", "scale", "limit")}
    fitted["precision"] = []
    for start in range(0, values.shape[1], 32):
        part = values[:, start : start + 32].astype(np.float64)
        fitted["precision"] += _precisions(np.nan_to_num(part), per_unit)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            median = np.nan_to_num(np.nanmedian(part, 0))
            reach = _REACH * per_unit.tenth_largest(np.nan_to_num(np.abs(part - median)))
            part = np.clip(part, median - reach, median + reach)
            # As it stands, a median is one record's own value.
            median = coarse(median, spread := np.nan_to_num(np.nanstd(part, 0)))
        filled = per_unit.holders(~np.isnan(part))
        part = np.where(np.isnan(part), median, part)
        # A column in which too few units stand out is silenced, for all rows.
        varies = reach > 0
        spread = np.where(filled < _SPARSE * per_unit.count, spread, part.std(0))
        scale, limit = scale_and_limit(np.where(varies, spread, np.inf), filled, per_unit.count)
        for key, each in (("median", median), ("mean", part.mean(0)), ("scale", scale)):
            fitted[key] += np.where(varies, each, 0.0).tolist()
        fitted["limit"] += np.where(varies, limit, LIMIT).tolist()
    return fitted


def scale_and_limit(spread: Any, filled: Any, units: int) -> tuple[np.ndarray, np.ndarray]:
    """Of columns that ``filled`` of the units fill.

    What a few values teach is mostly chance, and at a site that fills the column it bears on
    every row. So a sparse column is kept small.
    """
    is_sparse = filled < _SPARSE * units
    weight = np.where(is_sparse, np.minimum(filled / _SPARSE_UNITS, 1), 1)
    return weight / spread, np.where(is_sparse, _SPARSE_LIMIT * weight, LIMIT)


def _precisions(values: np.ndarray, per_unit: PerUnit) -> list[str]:
    with np.errstate(all="ignore"):
        is_exact = values.astype(np.float32) == values
        shifted = values * 10 ** (SHORT_DIGITS - 1 - np.floor(np.log10(np.abs(values))))
        is_short = (values == 0) | (np.abs(shifted - np.rint(shifted)) < 1e-7)
    inexact, long = (per_unit.tenth_largest(~each) for each in (is_exact, is_short))
    return np.where(inexact, np.where(long, LONG, SHORT), EXACT).tolist()


def _rare_notes(columns: Columns, encoding: Mapping[str, Any]) -> list[str]:
    numbers = zip(
        columns.number_names, columns.numbers.T, encoding["numbers"]["scale"], strict=True
    )
    rare = [name for name, each, scale in numbers if not scale and len(pd.unique(each)) > 1]
    rare += [
        name
        for name, levels in encoding["categories"].items()
        if len(levels) < MOST_CATEGORIES
        and not boxes(columns.categories[name])[1].isin(["", *levels]).all()
    ]
    if not rare:
        return []
    return [
        f"Values that fewer than {FEWEST_UNITS} training records have are kept out of the model, "
        f"and count as blank: in {some(rare, 20)}."
    ]


def limits(numbers: Mapping[str, Any]) -> np.ndarray:
    """Where each column's feature is cut off."""
    return np.array(numbers.get("limit", LIMIT), float)


def _encode_numbers(values: np.ndarray, encoding: Mapping[str, Any]) -> np.ndarray:
    median, mean, scale = (
        np.array(encoding["numbers"][key]) for key in ("median", "mean", "scale")
    )
    limit = limits(encoding["numbers"])
    features = np.empty(values.shape, np.float32)
    for start in range(0, len(values), _ROWS_AT_ONCE):
        part = blank_codes.without_codes(values[start : start + _ROWS_AT_ONCE], encoding)
        part = (np.where(np.isnan(part), median, part) - mean) * scale
        features[start : start + _ROWS_AT_ONCE] = np.clip(part, -limit, limit)
    return features


def encode(columns: Columns, encoding: Mapping[str, Any]) -> np.ndarray:
    """``float32`` ``[rows, features]``, cut or filled up to any ``width`` of the encoding."""
    parts = [_encode_numbers(columns.numbers, encoding)]
    for name, levels in encoding.get("categories", {}).items():
        rows, cells = boxes(columns.categories[name])
        parts.append(np.zeros((len(columns), len(levels)), bool))
        for index, code in enumerate(cells.categories.get_indexer(levels)):
            parts[-1][rows[cells.codes == code], index] = True
    for place, code in encoding.get("codes", ()):
        parts.append(blank_codes.single(columns.numbers[:, [place]]) == blank_codes.single(code))
    if (spare := encoding.get("width", 0) - sum(part.shape[1] for part in parts)) > 0:
        parts.append(np.zeros((len(columns), spare), bool))
    features = np.concatenate(parts, 1, dtype=np.float32) if len(parts) > 1 else parts[0]
    return np.ascontiguousarray(features[:, : encoding.get("width") or None])


def reencoded(dataset: Dataset, encoding: Mapping[str, Any]) -> Dataset:
    """A table's dataset under another encoding of its columns."""
    assert dataset.columns is not None
    inputs = encode(dataset.columns.read_for(encoding), encoding)
    return dataclasses.replace(dataset, inputs=inputs, encoding=encoding)
