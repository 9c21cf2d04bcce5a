"""Turns the columns of predictions into integer codes."""

import zlib
from typing import NamedTuple

import numpy as np

from jaxdgp.types import GROUPS, Dataset, Predictions

# A numeric attribute with more distinct values is a measurement, not a set of categories.
MOST_NUMBERS = 10


def encode(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A code for each row, and the value of each code.

    Codes follow first appearance, so a column gives the same draws as numbers and as text.
    """
    names, first, codes = np.unique(values, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return np.argsort(order)[codes], names[order]


def unit_codes(data: Predictions | Dataset) -> np.ndarray:
    """What counts as independent: the patient, else the object, else the row."""
    column = data.objects if data.groups is None else data.groups
    return np.arange(len(data.labels)) if column is None else encode(column)[0]


def record_groups(data: Predictions | Dataset) -> np.ndarray:
    """Each row's group of `Errors`.

    It follows from the name of its patient, object or row alone, so a record is in one group
    whatever the method, the seed or the target.
    """
    names = next((each for each in (data.groups, data.objects, data.ids) if each is not None), None)
    names = np.arange(len(data.labels)) if names is None else names
    if names.dtype.kind not in "iu":
        names = np.array(
            [zlib.crc32(str(name).encode(errors="replace")) for name in names.tolist()]
        )
    # SplitMix64's mixing, so that no pattern in the names shows in the groups.
    mixed = names.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return ((mixed >> np.uint64(32)) % np.uint64(GROUPS)).astype(np.int64)


class Records(NamedTuple):
    """Each row's `unit_codes` and `record_groups`."""

    units: np.ndarray
    groups: np.ndarray

    @staticmethod
    def of(data: Predictions | Dataset) -> "Records":
        return Records(unit_codes(data), record_groups(data))

    def take(self, rows: np.ndarray) -> "Records":
        return Records(self.units[rows], self.groups[rows])


def groups_of_units(groups: np.ndarray, units: np.ndarray) -> np.ndarray:
    """From a group and a unit's code for each row, a group for each code."""
    found = np.zeros(units.max(initial=-1) + 1, np.int64)
    found[units] = groups
    return found


def shuffled_ranks(cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row's place, from 0, in a random order of the rows that share its cell."""
    order = rng.permutation(len(cells))
    order = order[np.argsort(cells[order], kind="stable")]
    ranks = np.empty(len(cells), np.int64)
    ranks[order] = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    return ranks


def first_rows(codes: np.ndarray) -> np.ndarray:
    """The index of the first row of each code that occurs, in the order of the codes."""
    return np.unique(codes, return_index=True)[1]
