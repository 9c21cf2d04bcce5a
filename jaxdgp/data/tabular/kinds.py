"""Reads a column as numbers or as categories, and tells which it holds."""

import functools
import re
import unicodedata
import weakref
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import pandas as pd

from jaxdgp.data.tables.table import Table, shown
from jaxdgp.errors import InputError

_T = TypeVar("_T")
# So few different numbers lose nothing as categories.
FEW_NUMBERS = 10
# Nothing that rests on fewer patients, objects or distinct rows enters an encoding.
FEWEST_UNITS = 10
# In deviations. One slip of the keyboard must not be able to saturate a model.
LIMIT = 10.0
_CODE = re.compile(r"[A-Za-z]{1,3}-?\d[\w.]*|\d+[A-Z]")


def spelling(text: str) -> str:
    """Text as it is compared: saving a file again turns TRUE to True, or 2 to 2.0."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return re.sub(r"^(-?\d+)\.0+$|(?<=.)\.$", r"\1", text)


def _once_per_table(read: Callable[[Table, str], _T]) -> Callable[[Table, str], _T]:
    """Parsing is the slow part, and a study encodes one table for every seed and target."""
    parsed: weakref.WeakKeyDictionary[Table, dict[str, _T]] = weakref.WeakKeyDictionary()

    @functools.wraps(read)
    def remembered(table: Table, column: str) -> _T:
        known = parsed.setdefault(table, {})
        if column not in known:
            known[column] = read(table, column)
        return known[column]

    return remembered


@_once_per_table
def as_numbers(table: Table, column: str) -> np.ndarray | None:
    """A column's numbers, with NaN for blanks, or None if it holds anything else."""
    try:
        return table.numbers(column, blanks=True)
    except InputError:
        return None


@_once_per_table
def categories(table: Table, column: str) -> pd.Categorical:
    """A column's cells, each in its one spelling, and blank where they are missing."""
    cells, codes = table.distinct(column)
    spelt = pd.Categorical([*map(spelling, cells), ""])
    return spelt[np.where(table.missing(column), len(cells), codes)]


def placeholder_note(table: Table, column: str) -> list[str]:
    """A sentence if a column of numbers has cells such as ``#DIV/0!``, which count as blank."""
    rows = np.flatnonzero(table.blank_numbers(column) & ~table.missing(column))
    if not len(rows):
        return []
    return [
        f"In the numbers of '{column}', {len(rows):,} placeholders count as blank, such as "
        f"{shown(str(table.text(column)[rows[0]]))} on {table.where(rows[0])}."
    ]


def holds_numbers(table: Table, column: str, rows: np.ndarray, notes: list[str]) -> bool:
    """Whether ``rows`` make the column one of numbers. Any choice that is not plain gets a note."""
    missing, values = table.missing(column), as_numbers(table, column)
    blank = table.blank_numbers(column)
    if values is not None and (blank == missing).all():
        return True
    cells, codes = table.distinct(column)
    numeric = table.looks_numeric(column, units=True)
    count = len(np.unique(codes[rows[numeric[rows]]]))
    words = rows[~(blank | numeric)[rows]]
    share = numeric[rows].sum() / max(np.count_nonzero(~blank[rows]), 1)

    def first(others: np.ndarray) -> str:
        # Notes reach the report, so they quote no text that may be one patient's.
        row = int(others[0])
        is_common = blank[row] or np.count_nonzero(codes == codes[row]) >= FEWEST_UNITS
        return f"{shown(cells[codes[row]]) if is_common else 'text'} on {table.where(row)}"

    fillers = np.flatnonzero(blank & ~missing)
    # Among a few counts, None may well be the count of nothing.
    least = FEW_NUMBERS if any(cells[i].lower() == "none" for i in set(codes[fillers])) else 1
    # Some codes are numbers and others are not, as in ICD-9: 428, V57, E888.
    are_codes = sum(bool(_CODE.fullmatch(cells[i])) for i in set(codes[words])) >= 5
    if len(words):
        is_numbers = count > FEW_NUMBERS and share > 0.5 and not are_codes
    else:
        is_numbers = count > least or not len(fillers)
    if is_numbers and len(fillers):
        notes += placeholder_note(table, column)
    elif not is_numbers and (
        count > FEW_NUMBERS or 2 * numeric[rows].sum() > (~missing[rows]).sum()
    ):
        notes.append(
            f"The column '{column}' has numbers, and also {first(words if len(words) else fillers)}"
            ", so its values count as categories. Name it in data.categorical if they should."
        )
    return is_numbers
