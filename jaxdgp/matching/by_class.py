"""Ranks and neighbours one class at a time, which spares the distances between classes.

Each class is padded to one of a few sizes, so that other classes and seeds reuse the compiled code.
"""

import numpy as np

from jaxdgp.matching.nearest import nearest_matches
from jaxdgp.matching.ranks import match_ranks


def padded_size(count: int) -> int:
    """A power of two up to 512; past that, at most an eighth more than ``count``."""
    grain = max(64, 1 << (count - 1).bit_length())
    if count > 512:
        grain //= 16
    return -(-count // grain) * grain


def _padded(values: np.ndarray, rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows, repeated to ``size``, and labels that set the repeats apart."""
    return values[np.resize(rows, size)], (np.arange(size) >= len(rows)).astype(np.int32)


def ranks_by_class(
    queries: np.ndarray, matches: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`match_ranks`, and beside each rank the one that chance gives."""
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    size = padded_size(max(map(len, classes)))
    found = [match_ranks(queries[np.resize(r, size)], *_padded(matches, r, size)) for r in classes]
    ranks, chance = np.empty(len(labels)), np.empty(len(labels))
    for rows, class_ranks in zip(classes, found, strict=True):
        ranks[rows], chance[rows] = np.asarray(class_ranks)[: len(rows)], (len(rows) + 1) / 2
    return ranks, chance


def nearest_rows(
    features: np.ndarray, queries: np.ndarray, candidates: np.ndarray, largest: int
) -> np.ndarray:
    """For each of the rows ``queries``, the nearest of the rows ``candidates``.

    ``largest`` bounds the length of both, over all the calls that should share compiled code.
    """
    size = padded_size(largest)
    query_features, query_labels = _padded(features, queries, size)
    candidate_features, candidate_labels = _padded(features, candidates, size)
    nearest = nearest_matches(query_features, candidate_features, query_labels, candidate_labels)
    return candidates[np.asarray(nearest)[: len(queries)]]
