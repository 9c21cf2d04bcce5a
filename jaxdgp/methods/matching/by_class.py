"""Ranks and neighbours one class at a time, which spares the distances between classes.

Each class is padded to one of a few sizes, so that other classes and seeds reuse the compiled code.
"""

import jax
import numpy as np

from jaxdgp.methods.matching.nearest import nearest_matches
from jaxdgp.methods.matching.ranks import match_ranks
from jaxdgp.models.nn import ops

_COSTLY_PRODUCT = 2**28
_ALIGNMENT = 64
_CPU_DISTANCES, _ACCELERATOR_DISTANCES = 2**19, 2**26
_ranks_of_classes = jax.jit(jax.vmap(match_ranks))


def padded_size(count: int) -> int:
    """A power of two up to 512; past that, at most an eighth more than ``count``."""
    grain = max(64, 1 << (count - 1).bit_length())
    if count > 512:
        grain //= 16
    return -(-count // grain) * grain


def _room(count: int, width: int) -> int:
    """The rows to pad a class to. Where padding would cost more than compiling, hardly any."""
    return -(-count // 8) * 8 if count**2 * width > _COSTLY_PRODUCT else padded_size(count)


def _padded(values: np.ndarray, rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows, repeated to ``size``, and labels that set the repeats apart."""
    # XLA reads an aligned array on the host in place, and copies any other.
    length = size * values[0].nbytes
    memory = np.empty(length + _ALIGNMENT, np.uint8)
    aligned = memory[-memory.ctypes.data % _ALIGNMENT :][:length].view(values.dtype)
    taken = values.take(np.resize(rows, size), 0, aligned.reshape(size, -1), mode="clip")
    return taken, (np.arange(size) >= len(rows)).astype(np.int32)


def ranks_by_class(
    queries: np.ndarray, matches: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`match_ranks`, and beside each rank the one that chance gives."""
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    size = _room(max(map(len, classes)), queries.shape[1])
    # Small classes share a dispatch.
    most = _CPU_DISTANCES if ops.path() == "cpu" else _ACCELERATOR_DISTANCES
    count = min(max(most // size**2, 1), len(classes))
    found: list[jax.Array] = []
    for start in range(0, len(classes), count):
        block = [classes[min(at, len(classes) - 1)] for at in range(start, start + count)]
        given = [(_padded(queries, rows, size)[0], *_padded(matches, rows, size)) for rows in block]
        stacked = map(np.stack, zip(*given, strict=True))
        found.append(_ranks_of_classes(*stacked) if count > 1 else match_ranks(*given[0]))
        # One block ahead of the device, so that the copies stay in the processor's cache.
        jax.block_until_ready(found[-2:-1])
    ranks, chance = np.empty(len(labels)), np.empty(len(labels))
    for rows, own in zip(classes, np.concatenate(found).reshape(-1, size), strict=False):
        ranks[rows], chance[rows] = own[: len(rows)], (len(rows) + 1) / 2
    return ranks, chance


def nearest_rows(
    features: np.ndarray, queries: np.ndarray, candidates: np.ndarray, largest: int
) -> np.ndarray:
    """For each of the rows ``queries``, the nearest of the rows ``candidates``.

    ``largest`` bounds the length of both, over all the calls that should share compiled code.
    """
    size = _room(largest, features.shape[1])
    query_features, query_labels = _padded(features, queries, size)
    candidate_features, candidate_labels = _padded(features, candidates, size)
    nearest = nearest_matches(query_features, candidate_features, query_labels, candidate_labels)
    return candidates[np.asarray(nearest)[: len(queries)]]
