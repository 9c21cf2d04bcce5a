"""Predicts a number from a row's covariates and class: ridge regression, then boosted trees.

Trees alone need many rows to follow a trend through ten columns, and ridge alone misses steps.
"""

from collections.abc import Callable

import numpy as np

_MOST_ROWS = 50_000
_ROWS_PER_BLOCK = 2**13
# A value that this share of the rows hold gets a term of its own: a category, a zero, a blank.
_COMMON = 0.02
_MOST_COLUMNS_IN_PAIRS = 16
_ROWS_FOR_OWN_SLOPES = 100


def regress(
    covariates: np.ndarray, classes: np.ndarray, target: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """A prediction of ``target`` for every row, learnt from the rows that ``known`` marks."""
    # Importing it takes a second, which audits without covariates need not wait for.
    from sklearn.ensemble import HistGradientBoostingRegressor

    rows = np.random.default_rng(0).permutation(np.flatnonzero(known))[:_MOST_ROWS]
    table = np.column_stack([covariates, classes]).astype(np.float32)
    expand = _terms(table[rows])
    terms, rest = expand(table[rows]), target[rows] - target[rows].mean()
    shared = _ridge(terms, rest)
    rest = rest - terms @ shared
    own = {}
    for code in np.flatnonzero(np.bincount(classes[rows]) >= _ROWS_FOR_OWN_SLOPES):
        chosen = classes[rows] == code
        own[code] = _ridge(terms[chosen], rest[chosen])
    trend = np.full(len(table), target[rows].mean())
    for start in range(0, len(table), _ROWS_PER_BLOCK):
        block = slice(start, start + _ROWS_PER_BLOCK)
        terms = expand(table[block])
        trend[block] += terms @ shared
        for code, slopes in own.items():
            chosen = classes[block] == code
            trend[block][chosen] += terms[chosen] @ slopes
    table = np.column_stack([table[:, ~np.isnan(table[rows]).all(0)], trend])
    trees = HistGradientBoostingRegressor(
        max_iter=40,
        learning_rate=0.15,
        max_leaf_nodes=8,
        min_samples_leaf=40,
        max_bins=63,
        early_stopping=False,
        random_state=0,
    )
    return trend + trees.fit(table[rows], (target - trend)[rows]).predict(table)


def _terms(table: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The function to centred terms: each column, its square, its common values, and pairs."""
    present = np.ma.masked_invalid(table.astype(np.float64))
    mean, deviation = present.mean(0).filled(0), np.maximum(present.std(0).filled(1), 1e-30)
    columns, values = [], []
    for index, column in enumerate(table.T):
        distinct, counts = np.unique(np.nan_to_num(column, nan=np.inf), return_counts=True)
        common = distinct[counts >= _COMMON * len(table)].tolist()
        columns, values = columns + [index] * len(common), values + common
    width = table.shape[1]
    first, second = (
        np.triu_indices(width) if width <= _MOST_COLUMNS_IN_PAIRS else [range(width)] * 2
    )

    def raw(table: np.ndarray) -> np.ndarray:
        z = np.clip(np.nan_to_num((table - mean) / deviation), -4, 4)
        is_value = np.nan_to_num(table[:, columns], nan=np.inf) == np.array(values)
        # One penalty serves all terms, so the many products are scaled down to be held harder.
        return np.column_stack([z, is_value, 0.4 * z[:, first] * z[:, second]])

    centre = raw(table[:_ROWS_PER_BLOCK]).mean(0)
    return lambda table: raw(table) - centre


def _ridge(terms: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The slopes, under the penalty that generalised cross-validation prefers."""
    spectrum, axes = np.linalg.eigh(terms.T @ terms)
    along = axes.T @ (terms.T @ target)
    damped = np.maximum(spectrum, 0) + np.geomspace(1, 1e7, 15)[:, None]
    error = target @ target - (along**2 * (2 - spectrum / damped) / damped).sum(1)
    freedom = np.maximum(len(target) - 1 - (spectrum / damped).sum(1), 1e-6)
    return axes @ (along / damped[np.argmin(error / freedom**2)])
