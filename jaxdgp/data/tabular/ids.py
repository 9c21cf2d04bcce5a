"""The names of a table's rows, in results and predictions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxdgp.data.tables.table import Table, fold
from jaxdgp.data.tabular.leaky_columns import is_named_as_id


def are_ids(table: Table, column: str) -> bool:
    """Whether a column tells all rows apart."""
    return len(set(table.distinct(column)[0]) - {""}) == len(table)


def distinct_ids(table: Table, column: str | None) -> np.ndarray:
    """For training. An id that is blank or repeats is given its row, as in ``17 (row 204)``."""
    rows = np.arange(1, len(table) + 1)
    if column is None:
        return rows
    cells, codes = table.text(column), table.distinct(column)[1]
    if not (unclear := (np.bincount(codes)[codes] > 1) | (cells == "")).any():
        return cells
    return np.where(unclear, np.strings.strip(cells + " (row " + rows.astype(str) + ")"), cells)


def given_ids(table: Table, encoding: Mapping[str, Any]) -> np.ndarray:
    """For predicting: the ids just as they are, or row numbers from 1 if the table has none."""
    used = set(map(fold, encoding.get("columns", ())))
    others = (name for name in table.columns if is_named_as_id(name) and fold(name) not in used)
    column = table.find(encoding.get("id") or "") or next(others, None)
    if column is None:
        return np.arange(1, len(table) + 1)
    return table.text(column)
