"""Finds copies of records in an array that a model holds."""

import functools
import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, spatial

from jaxdgp.evaluation.columns import shuffled_ranks
from jaxdgp.workflows.audits.audit_input import detached
from jaxdgp.workflows.audits.user_models import take

# Rows are compared by this many random sums of their cells, which keep distances nearly whole.
_DIRECTIONS = 16
# In units of a column's size, for each column: what storing a row as float32 may move it by.
_ROUNDING = 3e-7
_BLANK = -math.pi
# So many different rows are no coincidence, even among records that often equal each other.
_MANY = 10
_SAMPLED = 100
_BLOCK = 2000


class RowFinder:
    """The records as one part of a model sees them. ``X`` is a table, images, or texts."""

    def __init__(self, X: Any, member: np.ndarray) -> None:
        self.X, self._member = X, member
        self._sample = _as_matrix(take(X, np.arange(0, len(member), 1 + len(member) // _BLOCK)))

    @property
    def can_compare(self) -> bool:
        return self._sample is not None

    def find(self, held: Any) -> np.ndarray:
        """``[n]`` marks the records of which ``held`` has a copy, in its rows or its columns."""
        found = np.zeros(len(self._member), bool)
        if isinstance(held, pd.DataFrame) and isinstance(self.X, pd.DataFrame):
            held = held[self.X.columns] if self.X.columns.isin(held.columns).all() else held
        if self.can_compare and (table := _as_matrix(held)) is not None:
            for rows in (table, table.T):
                if rows.shape[1] == self._sample.shape[1] and not _are_quantiles(rows):
                    found |= self._copied(rows @ self._directions)
        return found

    def _copied(self, points: np.ndarray) -> np.ndarray:
        (tree, patterns), width = self._records, self._sample.shape[1]
        reach = _ROUNDING * math.sqrt(width)
        if len(points) >= 2 * _MANY and tree.n > _SAMPLED:
            # Some steps, such as a randomised PCA, gave slightly other rows while they were fitted.
            near, next_near = tree.query(points[:: -(-len(points) // _SAMPLED)], 2)[0].T
            if np.median(near) > reach and np.mean(3 * near < next_near) > 0.8:
                reach = np.median(next_near) / 2
        copies = np.bincount(tree.query(points, distance_upper_bound=reach)[1], None, tree.n + 1)
        # Of equal records, as many count as there are copies, and the members first.
        rng, member = np.random.default_rng(0), self._member
        ahead = np.where(member, 0, np.bincount(patterns, member)[patterns])
        found = shuffled_ranks(2 * patterns + member, rng) + ahead < copies[patterns]
        if found[member].all():
            return found
        # A row of zeros proves nothing. Nor, where records often equal each other, do a few rows,
        # or the values of a single column.
        telling, distinct = np.count_nonzero(copies[:-1] * tree.data.any(1)), tree.n / len(member)
        least = 1 if distinct >= 0.99 and width > 2 else _MANY
        return found & (telling >= least and (width > 1 or distinct >= 0.9))

    @functools.cached_property
    def _records(self) -> tuple[spatial.KDTree, np.ndarray]:
        """The different records, and which of them each row is."""
        rows = np.arange(len(self._member))
        blocks = (take(self.X, each) for each in np.array_split(rows, 1 + len(rows) // _BLOCK))
        points = np.concatenate([_as_matrix(block) @ self._directions for block in blocks])
        _, first, patterns = np.unique(
            points.round(9), axis=0, return_index=True, return_inverse=True
        )
        return spatial.KDTree(points[first]), patterns

    @functools.cached_property
    def _directions(self) -> np.ndarray:
        rows = self._sample
        sizes = np.sqrt((rows * rows).mean(0))
        drawn = np.random.default_rng(0).normal(size=(rows.shape[1], _DIRECTIONS))
        return drawn / np.where(sizes > 0, sizes, 1)[:, None] / math.sqrt(_DIRECTIONS)


def _are_quantiles(rows: Any) -> bool:
    """Columns that were each sorted by themselves make rows that are nobody's."""
    if sparse.issparse(rows) or min(rows.shape) < 2:
        return False
    return bool((np.diff(rows, axis=0) >= 0).all() and np.ptp(rows, axis=0).any())


def _as_matrix(held: Any) -> Any:
    """``[rows, columns]`` of finite numbers, with a hash for text; or None if it has no rows."""
    if sparse.issparse(held):
        matrix = sparse.csr_array(held, dtype=np.float64, copy=True)
        matrix.data = _finite(matrix.data)
        return matrix if matrix.ndim == 2 else None
    if isinstance(held, list | tuple):
        texts = all(isinstance(each, str) for each in held)
        shapes = {getattr(each, "shape", None) or _length(each) for each in held}
        if not texts and (len(shapes) != 1 or None in shapes):
            return None
        held = np.array(held, object) if texts else np.array(detached(list(held)), object)
    array = np.asarray(detached(held))
    if array.dtype.names:
        return _as_matrix(pd.DataFrame(array.ravel().tolist()))
    numeric = array.dtype.kind in "biuf"
    if not array.ndim or not array.size or (array.ndim == 1 and numeric):
        return None
    array = array.reshape(len(array), -1)
    if numeric:
        return _finite(array.astype(np.float64))
    return np.column_stack([_numbers(pd.Series(column, dtype=object)) for column in array.T])


def _length(row: Any) -> int | None:
    return len(row) if isinstance(row, list | tuple) and all(map(np.isscalar, row)) else None


def _numbers(cells: pd.Series) -> np.ndarray:
    codes, texts = pd.factorize(cells.map(str).replace({"True": "1", "False": "0"}))
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float)
    hashes = pd.util.hash_array(texts.to_numpy(object)) / 2.0**64
    known = np.where(np.isnan(numbers), hashes, numbers)[codes]
    return _finite(np.where(cells.isna(), np.nan, known))


def _finite(numbers: np.ndarray) -> np.ndarray:
    return np.where(np.abs(numbers) < 1e100, numbers, _BLANK)
