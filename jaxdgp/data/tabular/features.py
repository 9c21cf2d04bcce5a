"""Turns a table's columns into features, by an encoding that is fitted once and stored as JSON.

Numbers come first: a blank takes the median, and each column is standardised. Then each category
has a column of its own, and a blank or unknown category is all zeros.

An encoding leaves with the model, so nothing in it may rest on fewer than `FEWEST_UNITS` units:
patients, objects or distinct rows.
"""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxdgp.data.tabular import drift
from jaxdgp.data.tabular.kinds import FEWEST_UNITS, LIMIT
from jaxdgp.data.tabular.rare import PerUnit, coarse, common_levels
from jaxdgp.data.tabular.raw import MOST_CATEGORIES, Columns
from jaxdgp.errors import InputError, some
from jaxdgp.types import Dataset

# A column's precision: float32 holds its numbers exactly; or they have so few digits that each
# has a float32 of its own; or neither.
EXACT, SHORT, LONG = "float32", "short", "float64"
SHORT_DIGITS = 6
# A number counts as at most so many times as far from the median as the tenth farthest unit's.
_REACH = 3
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
    numbers, notes = _fit_numbers(columns.numbers, per_unit), []
    encoding: dict[str, Any] = {"numbers": numbers}
    if columns.names:
        levels = {name: common_levels(each, units) for name, each in columns.categories.items()}
        encoding = {
            "columns": list(columns.names),
            "numbers": {"columns": list(columns.number_names), **numbers},
            "categories": {name: sorted(each[:MOST_CATEGORIES]) for name, each in levels.items()},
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
    return encoding | {drift.KEY: drift.describe_rows(columns, per_unit, sites)}, notes


def _fit_numbers(values: np.ndarray, per_unit: PerUnit) -> dict[str, list[Any]]:
    fitted: dict[str, list[Any]] = {"median": [], "mean": [], "scale": [], "precision": []}
    for start in range(0, values.shape[1], 32):
        part = values[:, start : start + 32].astype(np.float64)
        fitted["precision"] += _precisions(np.nan_to_num(part), per_unit)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            median = np.nan_to_num(np.nanmedian(part, 0))
            reach = _REACH * per_unit.tenth_largest(np.nan_to_num(np.abs(part - median)))
            part = np.clip(part, median - reach, median + reach)
            # As it stands, a median is one record's own value.
            median = coarse(median, np.nan_to_num(np.nanstd(part, 0)))
        part = np.where(np.isnan(part), median, part)
        # A column in which too few units stand out is silenced, for all rows.
        varies = reach > 0
        scale = 1 / np.where(varies, part.std(0), np.inf)
        for key, each in (("median", median), ("mean", part.mean(0)), ("scale", scale)):
            fitted[key] += np.where(varies, each, 0.0).tolist()
    return fitted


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
        if len(levels) < MOST_CATEGORIES and not columns.categories[name].isin(["", *levels]).all()
    ]
    if not rare:
        return []
    return [
        f"Values that fewer than {FEWEST_UNITS} training records have are kept out of the model, "
        f"and count as blank: in {some(rare, 20)}."
    ]


def encode_numbers(values: np.ndarray, encoding: Mapping[str, Any]) -> np.ndarray:
    median, mean, scale = (np.array(encoding[key]) for key in ("median", "mean", "scale"))
    features = np.empty(values.shape, np.float32)
    for start in range(0, len(values), _ROWS_AT_ONCE):
        part = values[start : start + _ROWS_AT_ONCE]
        part = (np.where(np.isnan(part), median, part) - mean) * scale
        features[start : start + _ROWS_AT_ONCE] = np.clip(part, -LIMIT, LIMIT)
    return features


def encode(columns: Columns, encoding: Mapping[str, Any]) -> np.ndarray:
    """``float32`` ``[rows, features]``. Zeros fill up the ``width`` of an encoding that has one."""
    parts = [encode_numbers(columns.numbers, encoding["numbers"])]
    for name, levels in encoding.get("categories", {}).items():
        cells = columns.categories[name]
        parts.append(
            (cells.categories.to_numpy(object)[:, None] == np.array(levels, object))[cells.codes]
        )
    if (spare := encoding.get("width", 0) - sum(part.shape[1] for part in parts)) > 0:
        parts.append(np.zeros((len(columns), spare), bool))
    return np.concatenate(parts, 1, dtype=np.float32) if len(parts) > 1 else parts[0]


def reencoded(dataset: Dataset, encoding: Mapping[str, Any]) -> Dataset:
    """A table's dataset under another encoding of its columns."""
    assert dataset.columns is not None
    return dataclasses.replace(dataset, inputs=encode(dataset.columns, encoding), encoding=encoding)
