"""Covariates as named columns: numbers with NaN for a blank, or text with an empty one."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxdgp.errors import InputError
from jaxdgp.workflows.audits.audit_input import as_array

# Text this long is no category, and would make every cell of its column as large.
_MOST_CHARACTERS = 64


def as_covariates(table: Any, name: str = "covariates") -> dict[str, np.ndarray]:
    """From a data frame, a mapping of columns, or an array ``[rows, columns]``."""
    if isinstance(table, Mapping) or hasattr(table, "columns"):
        keys = list(
            table if isinstance(table, Mapping) else getattr(table, "column_names", table.columns)
        )
        if len(set(map(str, keys))) < len(keys):
            raise InputError(f"Two columns of {name} have one name. Rename one.")
        return {k: v for key in keys for k, v in _columns(table[key], str(key)).items()}
    return _columns(table, name)


def covariate_columns(
    asked: Iterable[str], barred: Collection[str | None], labels: Collection[str]
) -> list[str]:
    """The columns to read as covariates. The labels always count, and need not be read again."""
    names = [name for name in dict.fromkeys(asked) if name not in labels]
    for name in names:
        if name in barred:
            raise InputError(
                f"'{name}' cannot be a covariate: matching on membership or on the model's outputs "
                "would hide any leak. List what was known of a record beforehand, such as its age."
            )
    return names


def _columns(values: Any, name: str) -> dict[str, np.ndarray]:
    kind = getattr(getattr(values, "dtype", None), "kind", "")
    if kind in ("M", "m") and values.ndim == 1:
        times = pd.Series(values)
        return {name: (times - times.min()).dt.total_seconds().to_numpy()}
    if kind == "O" and values.ndim == 2:
        return as_covariates({f"{name}[{i}]": column for i, column in enumerate(values.T)})
    if kind == "O" and values.ndim == 1:
        try:
            codes, distinct = pd.factorize(values)
        except TypeError as error:
            raise InputError(f"'{name}' must hold numbers or text: {error}.") from error
        cells = [cell[:_MOST_CHARACTERS] if isinstance(cell, str) else cell for cell in distinct]
        # A blank has the code -1.
        values = as_array(np.fromiter([*cells, None], object), name)[codes]
    array = as_array(values, name)
    if array.ndim > 2:
        raise InputError(f"'{name}' must be [rows] or [rows, columns], not {list(array.shape)}.")
    if array.dtype.kind != "U":
        array = np.where(np.isfinite(array), array, np.nan)
    return {name: array} if array.ndim == 1 else {f"{name}[{i}]": c for i, c in enumerate(array.T)}
