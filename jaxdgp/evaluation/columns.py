"""Turns the columns of predictions into integer codes."""

import numpy as np

from jaxdgp.types import Dataset, Predictions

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
