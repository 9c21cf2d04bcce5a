"""Keeps the outputs of models that are not kept themselves: references, and a fleet's models.

Each has one NPZ file in a subfolder of the work folder, with its ``logits``, its ``member`` and
any signals that the attacks asked of it. The file appears whole or not at all.
"""

import logging
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from jaxdgp.errors import InputError
from jaxdgp.storage import files
from jaxdgp.types import References

_LOG = logging.getLogger(__name__)


def reference_path(folder: files.Path, name: int | str) -> files.Path:
    """A run numbers its references. An audit names them by a digest of what made them."""
    return folder / "references" / f"{name}.npz"


def read_outputs(
    folder: files.Path, path: files.Path, wanted: Collection[str] = ()
) -> dict[str, np.ndarray] | None:
    """A model's arrays, or None if it must be trained: it has no file, or lacks a ``wanted`` one.

    A damaged file is set aside in the work ``folder``.
    """
    if (data := files.read_if_there(path)) is None:
        return None
    try:
        arrays = files.unpack_arrays(path, data)
    except InputError:
        place = files.set_aside(folder, [path])
        _LOG.warning("%s is damaged. It is kept in %s, and trained again.", path, place)
        return None
    return arrays if set(wanted) <= set(arrays) else None


def write_outputs(path: files.Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Any checkpoints in the folder of the same name then go, but for those found damaged."""
    files.write_arrays(path, arrays)
    held = files.entries(path.with_suffix(""))
    spent = [entry for entry in held if entry.name != files.DAMAGED]
    for entry in [path.with_suffix("")] if spent == held else spent:
        files.remove(entry)


def read_references(
    folder: files.Path, count: int, signals: Mapping[str, str] | None = None
) -> References | None:
    """A run's first ``count``."""
    models = [files.read_arrays(reference_path(folder, index)) for index in range(count)]
    return stack_references(models, signals or {})


def stack_references(
    models: Sequence[Mapping[str, np.ndarray]], signals: Mapping[str, str]
) -> References | None:
    """``signals`` gives each signal's name among a model's arrays."""
    if not models:
        return None

    def stack(array: str) -> np.ndarray:
        return np.stack([each[array] for each in models])

    stacked = {name: stack(array) for name, array in signals.items()}
    return References(logits=stack("logits"), member=stack("member"), signals=stacked)
