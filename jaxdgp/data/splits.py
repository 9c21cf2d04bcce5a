"""Deals rows into training, validation and test splits."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse

from jaxdgp.seeding import generator
from jaxdgp.types import TEST, TRAIN, VAL

# How people name the three, in folders, files and columns.
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval", "train_set", "training_set"), TRAIN),
    **dict.fromkeys(("val", "valid", "validate", "validation", "crossval", "dev", "id_val"), VAL),
    **dict.fromkeys(("test", "testing", "test_set", "eval", "holdout", "id_test"), TEST),
}


def stratified_order(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random order of the rows, any stretch of which has the class mix of the whole."""
    place = np.empty(len(labels))
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        place[rows] = (rng.permutation(len(rows)) + 0.5) / len(rows)
    return np.argsort(place, kind="stable")


def link(count: int, keys: Sequence[np.ndarray | None]) -> np.ndarray:
    """A number for each row, shared by all rows that a chain of equal keys connects."""
    codes = [np.unique(key, return_inverse=True)[1] for key in keys if key is not None]
    codes = [code for code in codes if code.max() + 1 < count]
    if len(codes) < 2:
        units = codes[0] if codes else np.arange(count)
    else:
        from scipy.sparse.csgraph import connected_components

        # A graph of rows and key values, in which each row is joined to its values.
        values = np.concatenate([code + count * (1 + index) for index, code in enumerate(codes)])
        edges = (np.tile(np.arange(count), len(codes)), values)
        size = count * (1 + len(codes))
        graph = scipy.sparse.coo_array((np.ones(len(values)), edges), (size, size))
        units = connected_components(graph, directed=False)[1][:count]
    # Numbered by first row, so that the names of patients have no bearing on the split.
    _, first, units = np.unique(units, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[units]


def split_rows(
    domains: np.ndarray, labels: np.ndarray, units: np.ndarray, seed: int, val: float, test: float
) -> np.ndarray:
    """Each row's split, stratified by domain and class, with every unit whole on one side.

    A domain's split does not depend on its role, nor on domains with which it shares no unit.

    Args:
      domains: ``[n]`` text.
      labels: ``[n]`` integer classes.
      units: ``[n]`` from `link`.
      seed: of the draw.
      val: the share of rows for validation.
      test: the share for test.
    """
    names, codes = np.unique(domains, return_inverse=True)
    sizes = np.bincount(units)

    def least(values: np.ndarray) -> np.ndarray:
        found = np.full(len(sizes), values.max())
        np.minimum.at(found, units, values)
        return found

    # A unit is dealt in the first of its domains. One of mixed classes has a stratum of its own.
    labels = labels.astype(np.int64)
    homes, strata = least(codes), least(labels) * (labels.max() + 1) - least(-labels)
    sides = np.empty(len(sizes), int)
    for home in np.unique(homes):
        own = np.flatnonzero(homes == home)
        own = generator(seed, f"split {names[home]}").permutation(own)
        place = np.empty(len(own))
        for stratum in np.unique(strata[own]):
            held = strata[own] == stratum
            # Each stratum starts at 0, so that even the rarest class is trained on.
            place[held] = (np.cumsum(sizes[own[held]]) - sizes[own[held]]) / sizes[own[held]].sum()
        own = own[np.argsort(place, kind="stable")]
        sides[own] = np.searchsorted(_cuts(sizes[own], val, test), np.arange(len(own)), "right")
    return np.array([TRAIN, VAL, TEST])[sides[units]]


def _cuts(sizes: np.ndarray, val: float, test: float) -> tuple[int, int]:
    """Where training and validation end. Each split gets a unit, as far as there are any."""
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    first, second = np.searchsorted(middles, [1 - val - test, 1 - test]).tolist()
    first = max(1, min(first, len(sizes) - 2))
    return first, max(first + 1, min(second, len(sizes) - 1))
