"""Turns a table's columns into features, by an encoding that is fitted once and stored as JSON.

Numbers come first: a blank takes the median, and each column is standardised. Then each category
has a column of its own, and a blank or unknown category is all zeros.
"""

import collections
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxdgp.datasets.tabular.kinds import as_numbers, categories, holds_numbers
from jaxdgp.datasets.tabular.kinds import spelling as spelling
from jaxdgp.errors import InputError, some
from jaxdgp.tables.table import Table, fold

MOST_CATEGORIES = 100
# In deviations. One slip of the keyboard must not be able to saturate a model.
LIMIT = 10.0
_ROWS_AT_ONCE = 1 << 14


def fit_numbers(values: np.ndarray) -> dict[str, list[float]]:
    """The encoding of ``[n, columns]`` training values, in which NaN is a blank."""
    fitted = []
    for start in range(0, values.shape[1], 32):
        part = values[:, start : start + 32].astype(np.float64)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            median = np.nan_to_num(np.nanmedian(part, 0))
        part = np.where(np.isnan(part), median, part)
        # Nothing was learnt about a constant column, so it is silenced for other rows too.
        deviation = np.where(np.ptp(part, 0) > 0, part.std(0), np.inf)
        fitted += np.stack([median, part.mean(0), 1 / deviation], 1).tolist()
    return {key: [each[i] for each in fitted] for i, key in enumerate(("median", "mean", "scale"))}


def encode_numbers(values: np.ndarray, encoding: Mapping[str, Any]) -> np.ndarray:
    median, mean, scale = (np.array(encoding[key]) for key in ("median", "mean", "scale"))
    features = np.empty(values.shape, np.float32)
    for start in range(0, len(values), _ROWS_AT_ONCE):
        part = values[start : start + _ROWS_AT_ONCE]
        part = (np.where(np.isnan(part), median, part) - mean) * scale
        features[start : start + _ROWS_AT_ONCE] = np.clip(part, -LIMIT, LIMIT)
    return features


def fit_table(
    table: Table,
    columns: Sequence[str],
    categorical: Sequence[str],
    rows: np.ndarray,
    old: bool = False,
) -> tuple[dict[str, Any], list[str]]:
    """The encoding of ``columns``, from the training ``rows`` alone, and notes on it.

    Args:
      old: whether to tell numbers from categories as ``data.reading=1`` does.
    """
    notes: list[str] = []
    numbers, levels, unused = [], {}, []
    # By name, so that moving a column in the file changes no result.
    for column in sorted(columns, key=fold):
        if table.missing(column)[rows].all():
            unused.append(column)
        elif column not in categorical and holds_numbers(table, column, rows, notes, old):
            numbers.append(column)
        else:
            counts = collections.Counter(categories(table, column)[rows].tolist())
            del counts[""]
            levels[column] = sorted(level for level, _ in counts.most_common(MOST_CATEGORIES))
            if len(counts) > MOST_CATEGORIES:
                notes.append(
                    f"The column '{column}' has over {MOST_CATEGORIES} categories. Only the "
                    f"{MOST_CATEGORIES} most common are told apart."
                )
    if unused:
        notes.append(f"Left out, as blank in every training row: {some(unused, 20)}.")
    if not numbers and not levels:
        raise InputError(
            f"{table.path} has no column left to learn from. Check data.ignore; for a manifest, "
            "name the column of image paths with data.image."
        )
    try:
        values = numbers_of(table, numbers)
    except InputError as error:
        raise InputError(
            f"{error} Or name the column in data.categorical, or in data.ignore."
        ) from error
    encoding = {
        "columns": [column for column in columns if column not in unused],
        "numbers": {"columns": numbers, **fit_numbers(values[rows])},
        "categories": levels,
    }
    return encoding, notes


def numbers_of(table: Table, columns: Sequence[str]) -> np.ndarray:
    """``[rows, columns]`` as they were typed, with NaN for a blank."""
    values = []
    for column in columns:
        known = as_numbers(table, column)
        # Reading a faulty column again raises the error that names its cell.
        values.append(table.numbers(column, blanks=True) if known is None else known)
    return np.stack(values, 1) if values else np.empty((len(table), 0))


def encode_table(table: Table, encoding: Mapping[str, Any]) -> np.ndarray:
    """``float32`` ``[rows, features]``. Other columns, and the order of columns, do not matter."""
    if absent := [column for column in encoding["columns"] if table.find(column) is None]:
        raise InputError(
            f"{table.path} lacks columns that the model was trained on: {some(absent, 20)}. "
            "Add them; their cells may be blank."
        )
    parts = [encode_numbers(numbers_of(table, encoding["numbers"]["columns"]), encoding["numbers"])]
    for column, levels in encoding["categories"].items():
        cells = categories(table, column)
        parts.append(
            (cells.categories.to_numpy(object)[:, None] == np.array(levels, object))[cells.codes]
        )
    return np.concatenate(parts, 1, dtype=np.float32)


def unknown_categories(
    table: Table, encoding: Mapping[str, Any], rows: np.ndarray, share: float = 0.0
) -> list[str]:
    """A warning for each column in which more than a share of ``rows`` has a new category."""
    found = []
    for column, levels in encoding["categories"].items():
        cells = categories(table, column)[rows]
        new = cells[~cells.isin(["", *levels])]
        if len(new) > share * len(rows):
            values = some(value[:40] for value in sorted(new.unique()))
            found.append(f"In '{column}', values not seen in training count as blank: {values}.")
    return found


def are_ids(table: Table, column: str) -> bool:
    """Whether a column tells all rows apart."""
    return len(set(table.distinct(column)[0]) - {""}) == len(table)


def row_ids(table: Table, column: str | None) -> np.ndarray:
    """The id column, if the table has it and it tells the rows apart; else row numbers from 1."""
    if column is not None and table.find(column) is not None and are_ids(table, column):
        return table.text(column)
    return np.arange(1, len(table) + 1)
