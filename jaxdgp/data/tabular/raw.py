"""A table's feature columns as they were read, before any encoding."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxdgp.data.tables.table import Table, fold
from jaxdgp.data.tabular.kinds import as_numbers, categories, holds_numbers
from jaxdgp.errors import InputError, some

MOST_CATEGORIES = 100


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Columns:
    """Numbers and categories. An array of features has only numbers, and no names.

    Attributes:
      numbers: ``[rows, columns]``, with NaN for a blank.
      places: each row's place in its table, from 0.
      names: of all columns, in the table's order.
      categories: by name, with ``""`` for a blank.
    """

    numbers: np.ndarray
    places: np.ndarray
    names: tuple[str, ...] = ()
    number_names: tuple[str, ...] = ()
    categories: Mapping[str, pd.Categorical] = dataclasses.field(default_factory=dict)

    @staticmethod
    def of_array(values: np.ndarray) -> "Columns":
        return Columns(numbers=values, places=np.arange(len(values)))

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: np.ndarray) -> "Columns":
        if np.array_equal(rows, np.arange(len(self))):
            return self
        cells = {name: each[rows] for name, each in self.categories.items()}
        return dataclasses.replace(
            self, numbers=self.numbers[rows], places=self.places[rows], categories=cells
        )

    def values(self) -> Iterator[np.ndarray]:
        """Each column as numbers, which are equal where its cells are."""
        yield from self.numbers.T
        yield from (each.codes for each in self.categories.values())

    @property
    def public_width(self) -> int:
        """Room for an encoding, from the columns' kinds and the table's size alone."""
        count = len(self.categories)
        slots = min(MOST_CATEGORIES * count, 4 * count + min(len(self) // 100, 256))
        return self.numbers.shape[1] + slots

    def fits(self, encoding: Mapping[str, Any]) -> bool:
        """Whether an encoding is of just these columns, and of the same kinds."""
        numbers = encoding["numbers"]
        return (
            len(numbers["mean"]) == self.numbers.shape[1]
            and tuple(numbers.get("columns", ())) == self.number_names
            and encoding.get("categories", {}).keys() == self.categories.keys()
        )


def find_columns(
    table: Table, names: Sequence[str], categorical: Sequence[str], rows: np.ndarray
) -> tuple[Columns, list[str]]:
    """The columns called ``names``, whose kinds the training ``rows`` decide, and notes on them."""
    notes: list[str] = []
    numbers, coded, unused = [], [], []
    # By name, so that moving a column in the file changes no result.
    for name in sorted(names, key=fold):
        if table.missing(name)[rows].all():
            unused.append(name)
        elif name not in categorical and holds_numbers(table, name, rows, notes):
            numbers.append(name)
        else:
            coded.append(name)
    if unused:
        notes.append(f"Left out, as blank in every training row: {some(unused, 20)}.")
    if not numbers and not coded:
        raise InputError(
            f"{table.path} has no column left to learn from. Check data.ignore; for a manifest, "
            "name the column of image paths with data.image."
        )
    try:
        return _read(table, [name for name in names if name not in unused], numbers, coded), notes
    except InputError as error:
        raise InputError(
            f"{error} Or name the column in data.categorical, or in data.ignore."
        ) from error


def columns_for(table: Table, encoding: Mapping[str, Any]) -> Columns:
    """Those that an encoding takes. Other columns, and the order of columns, do not matter."""
    if absent := [name for name in encoding["columns"] if table.find(name) is None]:
        raise InputError(
            f"{table.path} lacks columns that the model was trained on: {some(absent, 20)}. "
            "Add them; their cells may be blank."
        )
    return _read(
        table, encoding["columns"], encoding["numbers"]["columns"], list(encoding["categories"])
    )


def _read(
    table: Table, names: Sequence[str], numbers: Sequence[str], coded: Sequence[str]
) -> Columns:
    values = np.empty((len(table), len(numbers)))
    for index, name in enumerate(numbers):
        known = as_numbers(table, name)
        # Reading a faulty column again raises the error that names its cell.
        values[:, index] = table.numbers(name, blanks=True) if known is None else known
    return Columns(
        numbers=values,
        places=np.arange(len(table)),
        names=tuple(names),
        number_names=tuple(numbers),
        categories={name: categories(table, name) for name in coded},
    )
