"""Which rows are one record, where the data names no patients: those that are exact copies."""

import hashlib
import weakref
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxdgp.data.tabular.leaky_rows import equal_rows
from jaxdgp.data.tabular.raw import Columns
from jaxdgp.types import Dataset

# Up to this share of the rows may be equal to another by chance, and still count as copies.
_BY_CHANCE = 0.01
_IMAGES_AT_ONCE = 256
_hashes: weakref.WeakKeyDictionary[Dataset, np.ndarray] = weakref.WeakKeyDictionary()


class Copies(NamedTuple):
    """A number for each row that only its copies share, and whether chance could make many."""

    codes: np.ndarray
    may_coincide: bool


def find_copies(columns: Iterable[np.ndarray], count: int) -> Copies:
    """Rows that are equal in all of the ``columns``."""
    keys, chance = np.zeros(count, np.int64), 1.0
    for codes, keys in equal_rows(columns, count):
        if keys.max() + 1 == count:
            return Copies(keys, False)
        sizes = np.bincount(codes).astype(float)
        chance *= sizes @ (sizes - 1) / (count * (count - 1))
    # If the columns were independent, a row would have so many equals.
    return Copies(keys, chance * (count - 1) > _BY_CHANCE)


def table_units(columns: Columns, labels: np.ndarray, named: np.ndarray | None) -> np.ndarray:
    """Each row's patient or object if the data has ``named`` them, and else its record."""
    if named is not None:
        return named
    copies = find_copies([labels, *columns.values()], len(labels))
    return np.arange(len(labels)) if copies.may_coincide else copies.codes


def copies_among(dataset: Dataset, rows: np.ndarray) -> Copies:
    """Of some rows of any dataset. A public benchmark's rows are known to be distinct records."""
    if dataset.public:
        return Copies(np.arange(len(rows)), False)
    if dataset.image is not None:
        return Copies(pd.factorize(_image_hashes(dataset)[rows])[0], False)
    columns = dataset.columns or Columns.of_array(dataset.inputs)
    return find_copies([dataset.labels[rows], *columns.take(rows).values()], len(rows))


def _image_hashes(dataset: Dataset) -> np.ndarray:
    if dataset not in _hashes:
        rows = np.arange(len(dataset.labels))
        blocks = map(dataset.take, np.split(rows, rows[_IMAGES_AT_ONCE::_IMAGES_AT_ONCE]))
        digests = [hashlib.sha256(each.tobytes()).hexdigest() for block in blocks for each in block]
        _hashes[dataset] = np.array(digests)
    return _hashes[dataset]
