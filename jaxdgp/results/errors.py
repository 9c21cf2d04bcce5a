"""``errors.npz``: what a study needs, beside the values, to allow for the records."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxdgp.errors import InputError
from jaxdgp.storage import files
from jaxdgp.types import GROUPS, Errors

FILE = "errors.npz"


class StoredErrors(NamedTuple):
    """Those of one run or fleet, by metric. The fields are the arguments of `draws_of`."""

    errors: Mapping[str, Mapping[int, Errors]] = {}
    left_out: Mapping[str, Sequence[float]] = {}
    paired: bool = False


def write_errors(
    folder: files.Path,
    errors: Mapping[tuple[int, str], Errors],
    left_out: Mapping[str, Sequence[float]] | None = None,
    paired: bool = False,
) -> None:
    """``errors`` are by seed and metric."""
    left_out = left_out or {}
    arrays = {
        "seed": np.array([seed for seed, _ in errors], np.int64),
        "metric": np.array([str(metric) for _, metric in errors], str),
        "errors": np.array([by_group for by_group, _ in errors.values()], np.float32),
        "units": np.array([units for _, units in errors.values()], np.int64),
        "left_out_metric": np.array([str(metric) for metric in left_out], str),
        "left_out": np.array(list(left_out.values()), np.float64),
        "paired": np.array(paired),
    }
    files.write_arrays(folder / FILE, arrays, personal=False)


def read_errors(folder: files.Path) -> StoredErrors:
    """Empty for a folder that has none, whose intervals are then wider."""
    if not (folder / FILE).exists():
        return StoredErrors()
    arrays = files.read_arrays(folder / FILE)
    errors: dict[str, dict[int, Errors]] = {}
    try:
        seeds, metrics, units = (arrays[name].tolist() for name in ("seed", "metric", "units"))
        by_group = arrays["errors"].reshape(len(seeds), GROUPS)
        for seed, metric, own, count in zip(seeds, metrics, by_group, units, strict=True):
            errors.setdefault(metric, {})[seed] = Errors(own, count)
        names, values = arrays["left_out_metric"].tolist(), arrays["left_out"].tolist()
        return StoredErrors(errors, dict(zip(names, values, strict=True)), bool(arrays["paired"]))
    except (KeyError, ValueError) as error:
        raise InputError(
            f"{folder / FILE} is damaged ({error!r}). Restore it from a copy, or delete it."
        ) from error
