"""Spots columns that would flatter a model: ids, and the label under another name."""

import re

import numpy as np

from jaxdgp.data.tables.table import Table
from jaxdgp.data.tabular.kinds import as_numbers, categories

_ID_WORDS = {"id", "uid", "uuid", "guid", "mrn", "identifier", "patientid", "subjectid", "recordid"}
_ID_NAMES = {"index", "row", "patient", "subject", "name"}
_PERSON = "patient|pat|pt|subject|subj|participant|person|customer|client|user"
_NUMBER = "nbr|no|nr|num|number|code|key|ref|id"
# With fewer rows than this, an honest column too often looks suspect by chance.
_ENOUGH_ROWS = 20


def _words(column: str) -> list[str]:
    spaced = re.sub(r"([a-z])([A-Z])", r"\1 \2", column)
    return re.findall(r"[a-z]+", spaced.lower())


def is_named_as_person(column: str) -> bool:
    name = "".join(_words(column))
    return bool(re.fullmatch(rf"({_PERSON})({_NUMBER})|patient|subject|participant|pid|mrn", name))


def is_named_as_id(column: str) -> bool:
    words = _words(column)
    if column.lower() in _ID_NAMES or _ID_WORDS & {*words[:1], *words[-1:]}:
        return True
    record = re.fullmatch(rf"(encounter|record|case)({_NUMBER})", "".join(words))
    return is_named_as_person(column) or bool(record)


def repeats_like_an_id(table: Table, column: str, rows: np.ndarray) -> bool:
    """Whether many long, scattered whole numbers recur, as no measurement's would."""
    numbers = as_numbers(table, column)
    if numbers is None or np.isnan(values := numbers[rows]).any() or (values % 1).any():
        return False
    distinct, counts = np.unique(values, return_counts=True)
    # No patient has a quarter of the rows, as an amount of 0 may.
    recur = max(_ENOUGH_ROWS, len(rows) / 20) <= len(distinct) <= 0.8 * len(rows)
    recur = recur and 4 * counts.max() < len(rows)
    # Gaps by their median, since amounts crowd at the low end; and amounts are often round.
    return bool(recur and np.median(np.diff(distinct)) > 20 and np.mean(distinct % 5 > 0) > 0.6)


def is_id(table: Table, column: str, rows: np.ndarray) -> bool:
    """Whether a column names ``rows`` instead of describing them."""
    numbers = as_numbers(table, column)
    if numbers is None:
        present = rows[categories(table, column)[rows] != ""]
        values = categories(table, column).codes[present]
    else:
        present = rows[~np.isnan(numbers[rows])]
        values = numbers[present]
        if (values % 1).any():
            return False
    distinct = np.unique(values)
    if is_named_as_id(column):
        return len(distinct) > max(2, len(rows) / 5)
    if len(present) < _ENOUGH_ROWS or len(distinct) <= 0.9 * len(present):
        return False
    if numbers is None:
        return bool(table.looks_numeric(column, units=True)[present].mean() < 0.5)
    return len(distinct) == len(rows) and bool(np.mean(np.diff(distinct) == 1) >= 0.9)


def gives_label_away(table: Table, column: str, labels: np.ndarray, rows: np.ndarray) -> bool:
    """Whether the column alone all but settles the label.

    Sorted by such a column, rows seldom change class, whether it is a category or a number. In
    an order that has nothing to do with the label, the changes expected are known.
    """
    if len(rows) < _ENOUGH_ROWS:
        return False
    numbers = as_numbers(table, column)
    values = categories(table, column).codes if numbers is None else numbers
    # Shuffled first, or the ties of a file that is sorted by label would look like a pattern.
    rows = np.random.default_rng(0).permutation(rows)
    rows = rows[np.argsort(values[rows], kind="stable")]
    shares = np.unique(labels[rows], return_counts=True)[1] / len(rows)
    expected = len(rows) * (1 - np.sum(shares**2))
    changes = np.count_nonzero(np.diff(labels[rows]))
    # Categories come in any order, so the label may change once between each two.
    blocks = len(np.unique(values[rows]))
    free = max(len(shares), blocks if blocks <= expected / 5 else 0) - 1
    return bool(expected >= 8 and changes - free <= 0.05 * expected)
