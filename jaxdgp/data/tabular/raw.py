"""A table's feature columns as they were read, before any encoding."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxdgp.data.tables.table import Table, fold
from jaxdgp.data.tabular import dates, kinds
from jaxdgp.errors import InputError, require_choice, some

MOST_CATEGORIES = 100
# A private encoding has room for so many features of codes for a blank, beside those named.
_ROOM_FOR_CODES = 4


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Columns:
    """Numbers and categories. An array of features has only numbers, and no names.

    Attributes:
      numbers: ``[rows, columns]``, with NaN for a blank. A date is its days since 1970.
      places: each row's place in its table, from 0.
      names: of all columns, in the table's order.
      categories: by name, with ``""`` for a blank. `ticks.boxes` takes a cell of ticks apart.
      kinds: of each named column, from `kinds.find_kind`.
      blanks: the pairs of a place among the numbers and a code, from ``data.blanks``.
      left_out: why, for each column that `find_columns` could not use.
      table: the one that they were read from.
    """

    numbers: np.ndarray
    places: np.ndarray
    names: tuple[str, ...] = ()
    number_names: tuple[str, ...] = ()
    categories: Mapping[str, pd.Categorical] = dataclasses.field(default_factory=dict)
    kinds: Mapping[str, str] = dataclasses.field(default_factory=dict)
    blanks: Sequence[tuple[int, float]] = ()
    left_out: Mapping[str, str] = dataclasses.field(default_factory=dict)
    table: Table | None = None

    @staticmethod
    def of_array(values: np.ndarray, blanks: Sequence[str] = ()) -> "Columns":
        columns = Columns(numbers=values, places=np.arange(len(values)))
        return dataclasses.replace(columns, blanks=_named_blanks(columns, blanks))

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: np.ndarray) -> "Columns":
        if np.array_equal(rows, np.arange(len(self))):
            return self
        cells = {name: each[rows] for name, each in self.categories.items()}
        return dataclasses.replace(
            self, numbers=self.numbers[rows], places=self.places[rows], categories=cells
        )

    def number_name(self, place: int) -> str:
        return self.number_names[place] if self.names else f"column {place}"

    def show(self, place: int, value: float) -> str:
        """A value of a column of numbers, for a message."""
        if self.has_dates(place):
            return str(np.datetime64(int(value), "D"))
        return f"{value:.{7 if value % 1 else 10}g}"

    def has_dates(self, place: int) -> bool:
        return self.kinds.get(self.number_name(place), "").startswith(dates.DATES)

    def values(self) -> Iterator[np.ndarray]:
        """Each column as numbers, which are equal where its cells are."""
        yield from self.numbers.T
        yield from (each.codes for each in self.categories.values())

    @property
    def room_for_codes(self) -> int:
        return min(len(self.number_names), _ROOM_FOR_CODES + len(self.blanks))

    @property
    def public_width(self) -> int:
        """Room for an encoding, from the columns' kinds and the table's size alone."""
        count = len(self.categories)
        slots = min(MOST_CATEGORIES * count, 4 * count + min(len(self) // 100, 256))
        return self.numbers.shape[1] + slots + self.room_for_codes

    def fits(self, encoding: Mapping[str, Any]) -> bool:
        """Whether an encoding is of these columns, but for any that are of another kind now."""
        try:
            count = self.read_for(encoding).numbers.shape[1]
        except InputError:
            return False
        plain = {
            name for name in self.names if self.kinds[name] in (kinds.NUMBERS, kinds.CATEGORIES)
        }
        unused = plain - set(encoding.get("columns", ()))
        return count == len(encoding["numbers"]["mean"]) and not unused

    def read_for(self, encoding: Mapping[str, Any]) -> "Columns":
        """The same rows, with the columns and kinds that an encoding takes."""
        if self.table is None or "columns" not in encoding or self.kinds == _kinds_in(encoding):
            return self
        return columns_for(self.table, encoding).take(self.places)


def _kinds_in(encoding: Mapping[str, Any]) -> dict[str, str]:
    found = dict.fromkeys(encoding["numbers"]["columns"], kinds.NUMBERS)
    return (
        found | dict.fromkeys(encoding["categories"], kinds.CATEGORIES) | encoding.get("kinds", {})
    )


def find_columns(
    table: Table, names: Sequence[str], keys: kinds.Keys, rows: np.ndarray
) -> tuple[Columns, list[str]]:
    """The columns called ``names``, whose kinds the training ``rows`` decide, and notes on them."""
    notes: list[str] = []
    _check(keys)
    # By name, so that moving a column in the file changes no result.
    found = {
        name: kinds.find_kind(table, name, rows, keys, notes)
        for name in sorted(names, key=fold)
        if not table.missing(name)[rows].all()
    }
    left_out = {name: "blank in every training row" for name in names if name not in found}
    if left_out:
        notes.append(f"Left out, as blank in every training row: {some(left_out, 20)}.")
    for name in [name for name, kind in found.items() if kind == kinds.TEXT]:
        del found[name]
        left_out[name] = "free text"
        notes.append(
            f"The column '{name}' is free text, and is left out. To learn from it, add its "
            "embeddings as columns of numbers: see 'Free text' in docs/own-data.md."
        )
    if not found:
        raise InputError(
            f"{table.path} has no column left to learn from. Check data.ignore; for a manifest, "
            "name the column of image paths with data.image."
            + "".join(f" {note}" for note in notes)
        )
    try:
        columns = _read(table, [name for name in names if name in found], found)
    except InputError as error:
        raise InputError(
            f"{error} Or name the column in data.categorical, or in data.ignore."
        ) from error
    blanks = _named_blanks(columns, keys.blanks)
    return dataclasses.replace(columns, blanks=blanks, left_out=left_out), notes


def _check(keys: kinds.Keys) -> None:
    if keys.dates is not None:
        require_choice("data.dates", keys.dates, (*dates.ORDERS, kinds.NO_DATES))
    named = [*set(keys.categorical), *set(keys.numeric), *set(keys.ticks)]
    for name in named:
        if named.count(name) > 1:
            raise InputError(
                f"Name '{name}' in only one of data.categorical, data.numeric and data.ticks."
            )


def _named_blanks(columns: Columns, entries: Sequence[str]) -> list[tuple[int, float]]:
    """Each of ``data.blanks`` is a code for all columns of numbers, or ``COLUMN:CODE``."""
    pairs, names = [], list(map(fold, columns.number_names))
    for entry in map(str, entries):
        name, _, cell = (part.strip() for part in entry.rpartition(":"))
        code = float(pd.to_numeric(cell, errors="coerce"))
        is_date = np.isnan(code)
        if not np.isfinite(
            code := float(dates.to_days([cell], dates.DATES)[0]) if is_date else code
        ):
            raise InputError(
                f"data.blanks takes numbers and dates, such as -7, chol:0 or born:1900-01-01, and "
                f"not '{entry}'."
            )
        if name:
            require_choice("column of numbers in data.blanks", fold(name), names)
        places = [at for at in range(columns.numbers.shape[1]) if columns.has_dates(at) == is_date]
        pairs += [(place, code) for place in ([names.index(fold(name))] if name else places)]
    return sorted(set(pairs))


def columns_for(table: Table, encoding: Mapping[str, Any]) -> Columns:
    """Those that an encoding takes. Other columns, and the order of columns, do not matter."""
    if absent := [name for name in encoding["columns"] if table.find(name) is None]:
        raise InputError(
            f"{table.path} lacks columns that the model was trained on: {some(absent, 20)}. "
            "Add them; their cells may be blank."
        )
    found = _kinds_in(encoding)
    for name, kind in found.items():
        if kind == kinds.CODES and table.typed(name).has_numbers and not table.missing(name).all():
            raise InputError(
                f"The column '{name}' of {table.path} holds numbers, which have lost the zeros "
                "that tell its codes apart. Give it as text: in pandas, read it with dtype=str."
            )
    return _read(table, encoding["columns"], found)


def _read(table: Table, names: Sequence[str], found: Mapping[str, str]) -> Columns:
    coded = {k: kind for k, kind in found.items() if kind not in (kinds.NUMBERS, *dates.LAYOUTS)}
    numbers = [name for name in found if name not in coded]
    values = np.empty((len(table), len(numbers)))
    for index, name in enumerate(numbers):
        values[:, index] = _numbers(table, name, found[name])
    return Columns(
        numbers=values,
        places=np.arange(len(table)),
        names=tuple(names),
        number_names=tuple(numbers),
        categories={name: kinds.categories(table, name, kind) for name, kind in coded.items()},
        kinds=found,
        table=table,
    )


def _numbers(table: Table, name: str, kind: str) -> np.ndarray:
    if kind != kinds.NUMBERS:
        return kinds.as_days(table, name, kind)
    if (known := kinds.as_numbers(table, name)) is not None:
        return known
    if (table.matches(name, "true|false") | (blank := table.blank_numbers(name))).all():
        return np.where(blank, np.nan, table.matches(name, "true"))
    # Reading a faulty column again raises the error that names its cell.
    return table.numbers(name, blanks=True)
