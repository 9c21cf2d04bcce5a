"""The arguments of `Classifier.fit` as a dataset, encoded as a user's file would be."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from jaxdgp.data.checks import LARGEST_SIDE, QUANTITY, looks_like_a_quantity
from jaxdgp.data.images import pixels
from jaxdgp.data.images.custom_images import SIDES
from jaxdgp.data.images.decoding import decode_each
from jaxdgp.data.load import describe_readings
from jaxdgp.data.readers.npz import array_pictures, as_features
from jaxdgp.data.roles import in_order
from jaxdgp.data.tables.table import Table
from jaxdgp.data.tables.typed import frame_columns
from jaxdgp.data.tabular import drift, features
from jaxdgp.data.tabular.kinds import COLUMN_KEYS, Keys
from jaxdgp.data.tabular.raw import Columns, find_columns
from jaxdgp.data.tabular.readings import describe_columns
from jaxdgp.data.units import table_units
from jaxdgp.errors import InputError, require_choice, require_range
from jaxdgp.types import TRAIN, Dataset

_LOG = logging.getLogger(__name__)
_KEYS = ("domain", "group", "ignore", *Keys._fields, "val_fraction", "seed", "image_size", "flip")
DATA_KEYS = tuple(f"data.{key}" for key in _KEYS)


def named_columns(X: Any) -> dict[str, Any]:
    """The columns of a DataFrame, or of an array as ``x0``, ``x1``, ..."""
    if hasattr(X, "columns"):
        return frame_columns(X)
    return {f"x{index}": column for index, column in enumerate(X.T)}


def make_dataset(
    X: Any,
    labels: np.ndarray,
    class_names: tuple[str, ...],
    config: ConfigDict,
    domains: Any,
    groups: Any,
) -> Dataset:
    """All rows are of the sources' training split. ``config`` is the ``data`` section."""
    require_range("data.val_fraction", config.val_fraction, 0.001, 0.9)
    count, is_frame = len(labels), hasattr(X, "columns")
    roles = [each for each in (domains, groups) if isinstance(each, str)]
    keys = Keys(*(config[key] for key in Keys._fields))
    listed = [name for key in COLUMN_KEYS for name in config[key]]
    has_names = is_frame or (X.ndim == 2 and (X.dtype == object or listed or keys.blanks))
    columns = named_columns(X) if has_names else {}
    for name in (*roles, *config.ignore, *listed):
        if not columns:
            raise InputError(f"X is no DataFrame, so it has no column '{name}'.")
        require_choice("column of X", name, columns)
    sites = np.full(count, "all") if domains is None else _text("domains", domains, columns, count)
    # As objects, groups stay whole, are the unit of privacy, and can be matched across domains.
    objects = None if groups is None else _text("groups", groups, columns, count)
    if columns:
        kept = {k: each for k, each in columns.items() if k not in (*roles, *config.ignore)}
        if not kept:
            raise InputError("X has no column left to learn from.")
        raw, notes = find_columns(Table("X", kept), list(kept), keys, np.arange(count))
        details = _encoded(raw, table_units(raw, labels, objects), sites, notes)
    elif X.ndim == 2:
        raw = Columns.of_array(as_features(X, "X"))
        details = _encoded(raw, table_units(raw, labels, objects), sites, [])
    else:
        details = _images(X, config)
    if looks_like_a_quantity(class_names):
        _LOG.warning("Each of %d numbers counts as a class. %s", len(class_names), QUANTITY)
    dataset = Dataset(
        labels=labels.astype(np.int32),
        domains=sites,
        splits=np.full(count, TRAIN),
        ids=np.arange(count),
        objects=objects,
        class_names=class_names,
        sources=in_order(sites),
        targets=(),
        **details,
    )
    for line in describe_readings(dataset):
        _LOG.info("%s", line)
    return dataset


def _text(what: str, given: Any, columns: dict[str, Any], count: int) -> np.ndarray:
    values = np.asarray(columns[given] if isinstance(given, str) else given, object)
    if values.shape not in ((count,), (count, 1)):
        raise InputError(f"X has {count:,} rows, but {what} has the shape {list(values.shape)}.")
    if len(blank := np.flatnonzero(pd.isna(values))):
        raise InputError(f"{what} is blank at index {blank[0]}. Fill it in, or remove the row.")
    return values.ravel().astype(str)


def _encoded(
    raw: Columns, units: np.ndarray, sites: np.ndarray, notes: list[str]
) -> dict[str, Any]:
    encoding, rare = features.fit_encoding(raw, units, sites)
    notes = [*notes, *rare, *drift.unknown_codes(raw, encoding)]
    for note in notes:
        _LOG.warning("%s", note)
    return {
        "inputs": features.encode(raw, encoding),
        "columns": raw,
        "encoding": encoding,
        "readings": describe_columns(raw, encoding),
        "notes": tuple(notes),
    }


def _images(X: np.ndarray, config: ConfigDict) -> dict[str, Any]:
    if config.image_size is not None:
        require_range("data.image_size", config.image_size, 1, LARGEST_SIDE)
    pictures = array_pictures(lambda: [X], X.shape, "X", [])
    seen = list(decode_each(pictures, lambda image: (max(image.size), len(image.getbands()))))
    side, channels = np.max(seen, 0).tolist()
    side = min(side, config.image_size or SIDES[1])
    fitted = decode_each(pictures, lambda image: pixels.fit(image, side, side, channels))
    images = np.stack(list(fitted))
    size = config.image_size or max(side, SIDES[0])
    return {"inputs": images, "image": pixels.imagenet_format(images, size, config.flip)}
