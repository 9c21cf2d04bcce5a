"""Tells what kind of thing a column holds, and reads it as numbers or as categories."""

import functools
import re
import unicodedata
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from jaxdgp.data.tables import typed
from jaxdgp.data.tables.table import Table, shown
from jaxdgp.data.tabular import dates, ticks
from jaxdgp.errors import InputError

_T = TypeVar("_T")
# So few different numbers lose nothing as categories.
FEW_NUMBERS = 10
# Nothing that rests on fewer patients, objects or distinct rows enters an encoding.
FEWEST_UNITS = 10
# In deviations. One slip of the keyboard must not be able to saturate a model.
LIMIT = 10.0
_CODE = re.compile(r"[A-Za-z]{1,3}-?\d[\w.]*|\d+[A-Z]")

_WITH_UNIT = r"(?P<number>-?\d[\d.,]*) ?(?P<unit>[\pL°][\pL/²³]*)"
# The kinds, beside those of `dates` and `ticks`. Codes are categories whose every zero counts.
NUMBERS, CATEGORIES, CODES, FLAGS, TEXT = "numbers", "categories", "codes", "true or false", "text"
# As ``data.dates``: no column is read as dates.
NO_DATES = "none"
FLAG_OF = {"1": "true", "0": "false"}
# Chinese, Japanese and Thai have no spaces, and a word takes about two characters.
_WORD = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{2}|[^\s\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]+"
)


class Keys(NamedTuple):
    """What the keys of the same names say of the columns."""

    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    ticks: Sequence[str] = ()
    blanks: Sequence[str] = ()
    dates: str | None = None


COLUMN_KEYS = ("categorical", "numeric", "ticks")


def spelling(text: str, exact: bool = False) -> str:
    """Text as it is compared: saving a file again turns TRUE to True, or 2 to 2.0.

    Args:
      exact: keeps the zeros after a point, as a code's.
    """
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if not exact and (whole := re.fullmatch(r"(-?\d+)\.0+", text)):
        return whole[1]
    return text.removesuffix(".") or text


def spelt_alike(values: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Of different values, each one that has the `spelling` of an earlier one, after that one."""
    firsts: dict[str, str] = {}
    for value in values:
        if (first := firsts.setdefault(spelling(value), value)) != value:
            yield first, value


def _once_per_table(read: Callable[..., _T]) -> Callable[..., _T]:
    """Parsing is the slow part, and a study encodes one table for every seed and target."""
    parsed: weakref.WeakKeyDictionary[Table, dict[object, _T]] = weakref.WeakKeyDictionary()

    @functools.wraps(read)
    def remembered(table: Table, *arguments: str | None) -> _T:
        known = parsed.setdefault(table, {})
        if arguments not in known:
            known[arguments] = read(table, *arguments)
        return known[arguments]

    return remembered


as_days, _date_kind = _once_per_table(dates.read_dates), _once_per_table(dates.date_kind)


@_once_per_table
def as_numbers(table: Table, column: str) -> np.ndarray | None:
    """A column's numbers, with NaN for blanks, or None if it holds anything else."""
    try:
        return table.numbers(column, blanks=True)
    except InputError:
        return None


@_once_per_table
def categories(table: Table, column: str, kind: str = CATEGORIES) -> pd.Categorical:
    """A column's cells, each in its one spelling, and blank where they are missing."""

    def spell(cell: str) -> str:
        if kind in ticks.MARKS:
            boxes = set(map(spelling, cell.split(ticks.MARKS[kind]))) - {""}
            return ticks.BETWEEN.join(sorted(boxes))
        text = spelling(cell, exact=kind == CODES)
        return FLAG_OF.get(text, text) if kind == FLAGS else text

    cells, codes = table.distinct(column)
    spelt = pd.Categorical([*map(spell, cells), ""])
    return spelt[np.where(table.missing(column), len(cells), codes)]


def find_kind(table: Table, column: str, rows: np.ndarray, keys: Keys, notes: list[str]) -> str:
    """What the ``rows`` make of a column. Any choice that is not plain gets a note."""
    if column in keys.numeric:
        return NUMBERS
    if column in keys.ticks:
        return ticks.named_kind(table, column)
    if column in keys.categorical or table.typed(column).declared == typed.CATEGORIES:
        return _category_kind(table, column, rows)
    if kind := structured_kind(table, column, rows, keys):
        if kind.startswith(dates.DATES) and table.matches(column, dates.SHORT_YEARS).any():
            notes.append(f"The years of two digits in '{column}' are taken as 1930 to 2029.")
        return kind
    if has_leading_zeros(table, column, rows):
        if as_numbers(table, column) is not None:
            notes.append(
                f"The column '{column}' has numbers with leading zeros, so they count as codes. "
                "Name it in data.numeric if they are quantities, or else in data.categorical."
            )
        return CODES
    if not _are_flags(table, column, rows) and _holds_numbers(table, column, rows, notes):
        return CATEGORIES if _is_one_box(table, column, rows) else NUMBERS
    if has_a_unit(table, column, rows):
        raise InputError(
            f"The column '{column}' of {table.path} has a unit after its numbers. Remove the unit; "
            "or name the column in data.categorical, or in data.ignore."
        )
    return TEXT if is_free_text(table, column, rows) else _category_kind(table, column, rows)


def structured_kind(table: Table, column: str, rows: np.ndarray, keys: Keys) -> str | None:
    """The kind of a column of dates, times or ticks."""
    if table.typed(column).declared == typed.LISTS:
        return ticks.KINDS[typed.LIST_MARK]
    if keys.dates != NO_DATES and (kind := dates.holds_dates(table, column, rows)):
        return kind if kind == dates.TIMES else _date_kind(table, column, keys.dates)
    return ticks.tick_kind(table, column, rows, FEWEST_UNITS)


def has_leading_zeros(table: Table, column: str, rows: np.ndarray) -> bool:
    """Whether more cells are like 0117 than a slip would explain."""
    if table.typed(column).has_numbers:
        return False
    count = table.matches(column, r"0\d+(\.\d+)?")[rows].sum()
    return count >= max(2, min(FEWEST_UNITS, len(rows) / 20))


def holds_codes(table: Table, column: str) -> bool:
    """Whether a column's numbers are names: by its declared type, or by their leading zeros."""
    is_declared = table.typed(column).declared == typed.CATEGORIES
    return is_declared or has_leading_zeros(table, column, np.arange(len(table)))


def is_free_text(table: Table, column: str, rows: np.ndarray) -> bool:
    """Whether most cells differ, and they have several words."""
    cells = categories(table, column)[rows]
    rows = rows[cells != ""]
    if not 2 * FEWEST_UNITS <= len(rows) < 2 * len(cells[cells != ""].unique()):
        return False
    words = pc.count_substring_regex(table.typed(column).text.take(rows[:1000]), _WORD)
    return pc.mean(words).as_py() >= 3


def _are_flags(table: Table, column: str, rows: np.ndarray) -> bool:
    if table.typed(column).has_numbers:
        return False
    words, others = table.matches(column, "true|false"), table.matches(column, r"[01](\.0*)?")
    return bool(words[rows].any() and (words | others | table.missing(column))[rows].all())


def has_a_unit(table: Table, column: str, rows: np.ndarray) -> bool:
    """Whether most cells are many different numbers with one word after them, as in 80 kg."""
    if not table.matches(column, _WITH_UNIT).any():
        return False
    cells = table.typed(column).text.take(rows[~table.blank_numbers(column)[rows]])
    parts = pc.extract_regex(cells, f"^{_WITH_UNIT}$").drop_null()
    numbers, units = (len(each.unique()) for each in parts.flatten())
    return 2 * len(parts) > len(cells) and numbers > FEW_NUMBERS and units == 1


def _is_one_box(table: Table, column: str, rows: np.ndarray) -> bool:
    """Whether the numbers are 1 for a tick, and else blank. A median would fill those with 1."""
    if (values := as_numbers(table, column)) is None:
        return False
    ticked, blank = np.sum(values[rows] == 1), np.isnan(values[rows]).sum()
    return ticked + blank == len(rows) and min(ticked, blank) >= FEWEST_UNITS


def _category_kind(table: Table, column: str, rows: np.ndarray) -> str:
    if _are_flags(table, column, rows):
        return FLAGS
    counts = categories(table, column, CODES)[rows].value_counts()
    common = list(counts.index[counts >= FEWEST_UNITS])
    # 2 beside 2.0 comes of saving a file again. 250.0 beside 250.00 or 250.1 does not.
    has_decimals = any(re.fullmatch(r"-?\d+\.(?!0$)\d+", cell) for cell in common)
    if has_decimals and len(set(map(spelling, common))) < len(common):
        return CODES
    return CODES if has_leading_zeros(table, column, rows) else CATEGORIES


def placeholder_note(table: Table, column: str) -> list[str]:
    """A sentence if a column of numbers has cells such as ``#DIV/0!``, which count as blank."""
    rows = np.flatnonzero(table.blank_numbers(column) & ~table.missing(column))
    if not len(rows):
        return []
    return [
        f"In the numbers of '{column}', {len(rows):,} placeholders count as blank, such as "
        f"{shown(str(table.text(column)[rows[0]]))} on {table.where(rows[0])}."
    ]


def _holds_numbers(table: Table, column: str, rows: np.ndarray, notes: list[str]) -> bool:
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
