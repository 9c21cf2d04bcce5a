"""``predictions.npz``, which is also the input format of an audit."""

from typing import Any

import numpy as np

from jaxdgp.errors import InputError
from jaxdgp.storage import files
from jaxdgp.types import Predictions

# The name of each optional column in a file, and in `Predictions`.
COLUMNS = {
    "id": "ids",
    "domain": "domains",
    "split": "splits",
    "object": "objects",
    "group": "groups",
}
RESERVED = ("logits", "probs", "labels", "member", "classes", *COLUMNS)
# Marks an attribute whose own name is taken.
ATTRIBUTE_PREFIX = "attribute_"


def write_predictions(path: files.PathLike, predictions: Predictions) -> None:
    outputs = {"logits": predictions.logits, "member": predictions.member}
    files.write_arrays(files.as_path(path), outputs | row_arrays(predictions))


def row_arrays(predictions: Predictions) -> dict[str, np.ndarray]:
    """What describes the rows, whatever the model."""
    arrays = {"labels": predictions.labels, "classes": np.array(predictions.class_names, dtype=str)}
    for name, field in COLUMNS.items():
        if (column := getattr(predictions, field)) is not None:
            arrays[name] = column
    for name, column in predictions.attributes.items():
        taken = name.lower() in RESERVED or name.startswith(ATTRIBUTE_PREFIX)
        arrays[ATTRIBUTE_PREFIX + name if taken else name] = column
    return {name: _without_objects(np.asarray(array)) for name, array in arrays.items()}


def read_predictions(path: files.PathLike) -> Predictions:
    """Reads what `write_predictions` wrote. Users' files go through the audit's checks instead."""
    arrays = files.read_arrays(files.as_path(path))
    for name in ("logits", "labels", "member", "classes"):
        if name not in arrays:
            raise InputError(f"{path} has no array '{name}'. Restore it from a copy.")
    optional: dict[str, Any] = {field: arrays.get(name) for name, field in COLUMNS.items()}
    return Predictions(
        logits=arrays["logits"],
        labels=arrays["labels"],
        member=arrays["member"],
        class_names=tuple(arrays["classes"].tolist()),
        attributes={
            name.removeprefix(ATTRIBUTE_PREFIX): column
            for name, column in arrays.items()
            if name not in RESERVED
        },
        **optional,
    )


def _without_objects(array: np.ndarray) -> np.ndarray:
    """Python strings could only be stored by pickling them."""
    return np.array(array.tolist(), dtype=str) if array.dtype.kind in "OT" else array
