"""Spots rows that are held out in name only, since they are copies of others."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

# A row that is there more often than this is a common profile.
_MOST_COPIES = 5


def equal_rows(
    columns: Iterable[np.ndarray], count: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each column, a number that equal cells share, and one for rows that are equal so far.

    It stops once all rows differ.
    """
    keys = np.zeros(count, np.int64)
    for column in columns:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        keys = pd.factorize(keys * count + codes)[0]
        yield codes, keys
        if keys.max() + 1 == count:
            return


def copied_rows(labels: np.ndarray, columns: Iterable[np.ndarray]) -> np.ndarray:
    """A number for each row, shared only by rows too unusual to be equal by chance."""
    count = len(labels)
    surprise = np.zeros(count)
    for codes, keys in equal_rows(itertools.chain([labels], columns), count):  # noqa: B007
        surprise -= np.log(np.bincount(codes)[codes] / count)
    if _is_oversampled(keys, labels):
        return keys
    # Of count^2 pairs, under a hundredth would then be equal, if columns were independent.
    unusual = surprise > np.log(100.0 * count**2)
    sizes = np.bincount(keys[unusual])
    # They are not independent, if many of the rows that seem unusual are in fact common.
    unusual &= 10 * int(np.sum(sizes > _MOST_COPIES)) <= max(int(np.sum(sizes > 1)), 10)
    return np.where(unusual, keys, count + np.arange(count))


def _is_oversampled(keys: np.ndarray, labels: np.ndarray) -> bool:
    """Whether many rows recur in some class, and hardly any in the largest. Chance spares none."""
    _, firsts, sizes = np.unique(keys, return_index=True, return_counts=True)
    distinct, copied = np.bincount(labels[firsts]), np.bincount(labels[firsts], sizes > 1)
    is_spared = 100 * copied[distinct.argmax()] < distinct.max()
    return bool(is_spared and (copied > np.maximum(distinct / 5, _MOST_COPIES)).any())


def equal_by_chance(keys: np.ndarray, other: np.ndarray) -> bool:
    """Whether rows recur between two sets little more often than within each of them.

    Columns that depend on each other make rows look more unusual than they are.
    """

    def rate(each: np.ndarray) -> float:
        counts = np.unique(each, return_counts=True)[1]
        return np.sum(counts * (counts - 1)) / max(len(each) * (len(each) - 1), 1)

    expected = len(keys) * len(other) * np.sqrt(rate(keys) * rate(other))
    return bool(np.isin(other, keys).sum() <= 2 * expected)
