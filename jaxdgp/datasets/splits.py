"""Deals rows into training, validation and test splits."""

import zlib

import numpy as np


def generator(seed: int, purpose: str) -> np.random.Generator:
    """A stream of its own for each purpose, so that one draw never moves another."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])


def stratified_order(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random order of the rows, any stretch of which has the class mix of the whole."""
    place = np.empty(len(labels))
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        place[rows] = (rng.permutation(len(rows)) + 0.5) / len(rows)
    return np.argsort(place, kind="stable")
