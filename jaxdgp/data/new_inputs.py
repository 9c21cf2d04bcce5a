"""Turns new files, arrays or rows into a trained model's inputs, as its dataset did its own."""

import itertools
import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jaxdgp.data.images import pixels
from jaxdgp.data.images.decoding import decode_each
from jaxdgp.data.images.scans import stored_window
from jaxdgp.data.readers import tfds_data
from jaxdgp.data.readers.collection import Pictures, picture_files
from jaxdgp.data.readers.forms import local_path, read_collection
from jaxdgp.data.readers.npz import array_pictures, as_features
from jaxdgp.data.readers.tree import find_images
from jaxdgp.data.tables.table import Table
from jaxdgp.data.tables.typed import as_column, frame_columns
from jaxdgp.data.tabular import drift, features, ids, kinds
from jaxdgp.data.tabular.raw import Columns, columns_for
from jaxdgp.errors import InputError, some
from jaxdgp.types import DataSpec

_LOG = logging.getLogger(__name__)
_IMAGES_AT_ONCE = 1024
_ARRAY = "the array"


def read_inputs(
    x: Any, spec: DataSpec, encoding: Mapping[str, Any], charset: str | None = None
) -> tuple[np.ndarray, Iterator[np.ndarray]]:
    """The ids of ``x``, and its inputs in blocks, so that a large folder never fills memory.

    Args:
      encoding: how training turned data into inputs.
      charset: the encoding of a table's text.
    """
    if isinstance(x, list | tuple) and not x:
        raise InputError("There is nothing to predict: the list is empty.")
    if _is_path(x) and str(x).lower().endswith(".npy"):
        x = _read_npy(local_path(x))
    if spec.image is None:
        names, inputs = _features(x, spec, encoding, charset)
        return names, iter([inputs])
    if spec.stored_shape[-1] not in (1, 3):
        return _as_stored(x, spec)
    pictures = _pictures(x, spec, encoding, charset)
    images = decode_each(
        pictures, lambda image: pixels.fit(image, *spec.stored_shape), stored_window(encoding)
    )
    blocks = iter(lambda: list(itertools.islice(images, _IMAGES_AT_ONCE)), [])
    return pictures.names, map(np.stack, blocks)


def _is_path(x: Any) -> bool:
    return isinstance(x, str | os.PathLike)


def _read_npy(path: Path) -> np.ndarray:
    try:
        return np.load(path, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"Cannot read {path} as an array of numbers: {error}") from error


def _as_array(x: Any) -> np.ndarray:
    try:
        array = np.asarray(x)
    except ValueError as error:
        raise InputError(f"The rows to predict differ in shape: {error}") from error
    if not array.size or not array.ndim:
        raise InputError(f"There is nothing to predict in {x!r}. Give an array, a path or rows.")
    return array


def _as_stored(x: Any, spec: DataSpec) -> tuple[np.ndarray, Iterator[np.ndarray]]:
    """Images whose channels are neither grey nor RGB have no file format, and pass as they are."""
    array = _as_array(x)
    if array.dtype != np.uint8 or array.shape[1:] != spec.stored_shape:
        wanted = ", ".join(map(str, spec.stored_shape))
        raise InputError(f"This model takes a uint8 array [n, {wanted}], or a .npy file of one.")
    return np.arange(len(array)), iter([array])


def _pictures(x: Any, spec: DataSpec, encoding: Mapping[str, Any], charset: str | None) -> Pictures:
    if isinstance(x, list | tuple) and all(map(_is_path, x)):
        return picture_files("the list", map(str, x), [Path(os.path.expanduser(e)) for e in x])
    if _is_path(x):
        return _pictures_at(str(x), encoding, charset)
    if isinstance(x, Image.Image):
        x = [x]
    if isinstance(x, list | tuple) and all(isinstance(each, Image.Image) for each in x):
        return Pictures(
            origin="the list", names=np.arange(len(x)).astype(str), read=lambda: x, files=[]
        )
    array = _as_array(x)
    if array.shape[1:] == (math.prod(spec.stored_shape),):
        raise InputError(
            f"These look like flattened images. Reshape them to {[-1, *spec.stored_shape]}."
        )
    # One image without its batch axis: no stack of images is only 1 to 4 pixels wide.
    if array.ndim == 2 or (array.ndim == 3 and array.shape[-1] <= 4):
        array = array[None]

    def blocks() -> Iterator[np.ndarray]:
        return (array[i : i + _IMAGES_AT_ONCE] for i in range(0, len(array), _IMAGES_AT_ONCE))

    return array_pictures(blocks, array.shape, _ARRAY, [])


def _pictures_at(text: str, encoding: Mapping[str, Any], charset: str | None) -> Pictures:
    if not text.startswith(tfds_data.PREFIX):
        path = local_path(text)
        if path.is_dir():
            names = find_images(path)
            return picture_files(path, names, [path / name for name in names])
        if pixels.is_image(path):
            return picture_files(path.parent, [path.name], [path])
    pictures = read_collection(
        text, (), None, usual=encoding.get("input"), encoding=charset
    ).pictures
    if pictures is None:
        raise InputError(
            f"This model takes images, and {text} has none. Give an image, a folder, a manifest "
            "with a column of paths, an NPZ file or tfds:NAME."
        )
    return pictures


def _features(
    x: Any, spec: DataSpec, encoding: Mapping[str, Any], charset: str | None
) -> tuple[np.ndarray, np.ndarray]:
    columns = encoding.get("columns")
    if _is_path(x):
        path = None if str(x).startswith(tfds_data.PREFIX) else local_path(x)
        if path is not None and (path.is_dir() or pixels.is_image(path)):
            raise InputError(f"This model takes a table of features, and {path} is not one.")
        collection = read_collection(
            str(x), tuple(columns or ())[:2], None, usual=encoding.get("input"), encoding=charset
        )
        x = collection.table if collection.features is None else collection.features
    elif hasattr(x, "columns"):
        x = _named_rows(frame_columns(x))
    elif isinstance(x, Mapping):
        x = _named_rows({str(key): values for key, values in x.items()})
    elif isinstance(x, list | tuple) and all(isinstance(row, Mapping) for row in x):
        keys = dict.fromkeys(key for row in x for key in row)
        x = _named_rows({str(key): [row.get(key) for row in x] for key in keys})
    width = len(columns or encoding.get("numbers", {}).get("mean", ())) or spec.stored_shape[0]
    if not isinstance(x, Table):
        x = np.atleast_2d(_as_array(x))
        if x.shape[1:] != (width,):
            order = f", in the order {some(columns, 40)}" if columns else ""
            raise InputError(f"This model takes [n, {width}] values{order}, not {list(x.shape)}.")
        if not columns:
            return np.arange(len(x)), _plain(as_features(x, _ARRAY), encoding)
        x = _named_rows(dict(zip(columns, x.T, strict=True)))
    if not columns:
        if len(x.columns) != width:
            raise InputError(
                f"This model was trained on an array of {width} features without "
                f"names, and {x.path} has {len(x.columns)} columns. Give just those, in order."
            )
        values = np.stack([x.numbers(column, blanks=True) for column in x.columns], 1)
        _warn_of_placeholders(x, x.columns)
        return np.arange(1, len(x) + 1), _plain(values, encoding)
    raw = columns_for(x, encoding)
    _warn_of_placeholders(x, raw.number_names)
    return ids.given_ids(x, encoding), _encoded(raw, encoding)


def _warn_of_placeholders(table: Table, names: Sequence[str]) -> None:
    for name in names:
        for message in kinds.placeholder_note(table, name):
            _LOG.warning("%s", message)


def _encoded(columns: Columns, encoding: Mapping[str, Any]) -> np.ndarray:
    for message in drift.unlike_training(columns, encoding):
        _LOG.warning("%s", message)
    return features.encode(columns, encoding)


def _named_rows(given: Mapping[str, Any]) -> Table:
    columns = {name: as_column(values) for name, values in given.items()}
    lengths = {len(column.values) for column in columns.values()}
    if len(lengths) != 1 or 0 in lengths:
        raise InputError("The columns to predict from must have one length, of 1 or more.")
    return Table("the rows given", columns)


def _plain(values: np.ndarray, encoding: Mapping[str, Any]) -> np.ndarray:
    if "numbers" in encoding:
        return _encoded(Columns.of_array(values), encoding)
    if np.isnan(values).any():
        raise InputError("The features have blanks (NaN), and this model's dataset had none.")
    return values.astype(np.float32)
