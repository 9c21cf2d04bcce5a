"""Finds copies of one image. A copy across a split would make a member pass for a non-member."""

from collections.abc import Sequence

import numpy as np

from jaxdgp.data.checks import warn_once
from jaxdgp.errors import InputError, some


def copies(hashes: np.ndarray) -> list[np.ndarray]:
    """The rows of each image that is there more than once."""
    order = np.argsort(hashes, kind="stable")
    _, starts, counts = np.unique(hashes[order], return_index=True, return_counts=True)
    return [
        order[start : start + n]
        for start, n in zip(starts[counts > 1], counts[counts > 1], strict=True)
    ]


def name_copies(sets: Sequence[np.ndarray], names: np.ndarray, most: int = 5) -> str:
    lines = [f"\n  {some(names[rows], 6)}" for rows in sets[:most]]
    return "".join(lines) + (f"\n  and {len(sets) - most} more" if len(sets) > most else "")


def note_copies(sets: Sequence[np.ndarray], names: np.ndarray) -> str:
    """Warns, and returns a note for the report. Only the warning names files."""
    note = f"{len(sets)} images have duplicates, which stay on the same side of the split"
    warn_once(f"{note}:{name_copies(sets, names)}")
    return f"{note}."


def refuse_copies_in_targets(
    sets: Sequence[np.ndarray], names: np.ndarray, in_source: np.ndarray, in_target: np.ndarray
) -> None:
    if both := [rows for rows in sets if in_source[rows].any() and in_target[rows].any()]:
        raise InputError(
            "The same image is in a source and in a target, which would then not be unseen. "
            "Remove the duplicates, or set data.drop_duplicates=true to keep one of each:"
            + name_copies(both, names, 50)
        )
