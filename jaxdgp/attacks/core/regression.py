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
    return regress_many(covariates, classes, target[:, None], known, np.arange(len(known)))[:, 0]


def regress_many(
    covariates: np.ndarray,
    classes: np.ndarray,
    targets: np.ndarray,
    known: np.ndarray,
    wanted: np.ndarray,
) -> np.ndarray:
    """`regress` for each column of ``targets``, on the rows that ``wanted`` indexes."""
    # Importing it takes a second, which audits without covariates need not wait for.
    from sklearn.ensemble import HistGradientBoostingRegressor

    rows = np.random.default_rng(0).permutation(np.flatnonzero(known))[:_MOST_ROWS]
    table, targets = np.column_stack([covariates, classes]).astype(np.float32), targets[rows]
    expand = _terms(table[rows])
    terms, centre = expand(table[rows]), targets.mean(0)
    shared = _ridge(terms, targets - centre)
    rest, own = targets - centre - terms @ shared, {}
    for code in np.flatnonzero(np.bincount(classes[rows]) >= _ROWS_FOR_OWN_SLOPES):
        chosen = classes[rows] == code
        own[code] = _ridge(terms[chosen], rest[chosen])

    def trend(terms: np.ndarray, rows: np.ndarray) -> np.ndarray:
        found = centre + terms @ shared
        for code, slopes in own.items():
            chosen = classes[rows] == code
            found[chosen] += terms[chosen] @ slopes
        return found

    blocks = np.split(wanted, range(_ROWS_PER_BLOCK, len(wanted), _ROWS_PER_BLOCK))
    fitted = trend(terms, rows)
    predicted = np.concatenate([trend(expand(table[block]), block) for block in blocks])
    table = table[:, ~np.isnan(table[rows]).all(0)]
    for column in range(targets.shape[1]):
        trees = HistGradientBoostingRegressor(
            max_iter=40,
            learning_rate=0.15,
            max_leaf_nodes=8,
            min_samples_leaf=40,
            max_bins=63,
            early_stopping=False,
            random_state=0,
        )
        trees.fit(np.c_[table[rows], fitted[:, column]], (targets - fitted)[:, column])
        predicted[:, column] += trees.predict(np.c_[table[wanted], predicted[:, column]])
    return predicted


def _terms(table: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The function to centred terms: each column, its square, its common values, and pairs."""
    present = np.ma.masked_invalid(table.astype(np.float64))
    mean, deviation = present.mean(0).filled(0), np.maximum(present.std(0).filled(1), 1e-30)
    columns: list[int] = []
    values: list[float] = []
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


def _ridge(terms: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each target's slopes, under the penalty that generalised cross-validation prefers."""
    spectrum, axes = np.linalg.eigh(terms.T @ terms)
    along = axes.T @ (terms.T @ targets)
    damped = np.maximum(spectrum, 0) + np.geomspace(1, 1e7, 15)[:, None]
    error = np.square(targets).sum(0) - ((2 - spectrum / damped) / damped) @ along**2
    freedom = np.maximum(len(targets) - 1 - (spectrum / damped).sum(1), 1e-6)
    return axes @ (along / damped[np.argmin(error / freedom[:, None] ** 2, 0)].T)
