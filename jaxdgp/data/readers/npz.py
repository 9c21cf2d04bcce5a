"""Reads an NPZ file of arrays. Images are streamed, so the file may be larger than memory."""

import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from jaxdgp.data.images.scans import to_bytes
from jaxdgp.data.readers.collection import Collection, Pictures
from jaxdgp.data.tables.limits import require_within
from jaxdgp.data.tables.table import Table
from jaxdgp.errors import InputError, require_choice
from jaxdgp.storage.files import read_array_header, refuse_pickle, users_archive

_BYTES_AT_ONCE = 16 << 20


def _blocks(path: Path, name: str) -> Iterator[np.ndarray]:
    with users_archive(path) as archive, archive.open(f"{name}.npy") as file:
        shape, by_column, dtype = read_array_header(file)
        refuse_pickle(path, name, dtype)
        row_bytes = math.prod(shape[1:]) * dtype.itemsize
        step = shape[0] if by_column else max(1, _BYTES_AT_ONCE // max(row_bytes, 1))
        for start in range(0, shape[0], step):
            count = min(step, shape[0] - start)
            block = np.frombuffer(file.read(count * row_bytes), dtype)
            yield block.reshape((count, *shape[1:]), order="F" if by_column else "C")


def read_npz(path: Path, inputs: str | None, usual: str | None) -> Collection:
    """``inputs`` names the array of images or features. Arrays of one value a row are columns."""
    with users_archive(path) as archive:
        headers = {}
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as file:
                    headers[member.removesuffix(".npy")] = read_array_header(file)
    shapes = {name: header[0] for name, header in headers.items()}
    wide = [name for name, shape in shapes.items() if len(shape) > 1 and shape[1:] != (1,)]
    inputs = inputs or (usual if usual in shapes else None)
    if inputs is not None:
        require_choice(
            f"array of {path.name}", inputs, [k for k, v in shapes.items() if len(v) > 1]
        )
    elif len(wide) != 1:
        found = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items()) or "nothing"
        raise InputError(
            f"{path} needs one array of images or features, or data.image to name it. "
            f"It holds {found}."
        )
    name = inputs or wide[0]
    shape = shapes.pop(name)
    if not math.prod(shape):
        raise InputError(f"The array '{name}' of {path} is empty.")
    # Images are streamed one by one, unless they are stored by column. All else is held whole.
    held = {key: other for key, other in shapes.items() if other in (shape[:1], (shape[0], 1))}
    held[name] = shape[1:] if len(shape) > 2 and not headers[name][1] else shape
    size = sum(math.prod(other) * headers[key][2].itemsize for key, other in held.items())
    require_within(path, size, "bytes of arrays")
    columns = {}
    for key, other in shapes.items():
        if key in held:
            columns[key] = np.concatenate(list(_blocks(path, key))).ravel()
        elif len(other) == 1 and key.removesuffix("s") in ("label", "domain"):
            raise InputError(f"In {path}, '{key}' has {other[0]} rows and '{name}' has {shape[0]}.")
    origin = f"the array '{name}' of {path}"
    pictures = features = None
    if len(shape) == 2:
        features = as_features(np.concatenate(list(_blocks(path, name))), origin)
    else:
        pictures = array_pictures(lambda: _blocks(path, name), shape, origin, [path])
    return Collection(
        table=Table(path, columns),
        where=lambda row: f"index {row} of {path}",
        files=[path],
        pictures=pictures,
        features=features,
        input_name=name,
    )


def as_features(values: np.ndarray, origin: str) -> np.ndarray:
    """``[n, features]`` numbers, checked. NaN is a blank."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"Features must be numbers, and {origin} holds {values.dtype}.")
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(f"Index [{row}, {column}] of {origin} is infinite. Use NaN for a blank.")
    return values


def array_pictures(
    blocks: Callable[[], Iterable[np.ndarray]],
    shape: tuple[int, ...],
    origin: str,
    files: list[Path],
) -> Pictures:
    """Pictures from blocks of an array ``[n, height, width]``, with channels last or second."""
    channels_first = len(shape) == 4 and shape[-1] > 4 and shape[1] <= 4
    if len(shape) not in (3, 4) or (len(shape) == 4 and shape[-1] > 4 and not channels_first):
        raise InputError(
            f"Images must be [n, height, width] or [n, height, width, channels] with up to 4 "
            f"channels, and {origin} is {list(shape)}."
        )

    def read() -> Iterator[np.ndarray]:
        grey = len(shape) == 3 or shape[1 if channels_first else -1] == 1
        white = _white(blocks(), origin, grey)
        for block in blocks():
            block = np.moveaxis(block, 1, -1) if channels_first else block
            yield from block.astype(np.int32) if grey and white > 255 else to_bytes(block, white)

    return Pictures(origin=origin, names=np.arange(shape[0]).astype(str), read=read, files=files)


def _white(blocks: Iterable[np.ndarray], origin: str, grey: bool) -> int:
    """The value of white: by type for ``uint8`` and ``uint16``, else the first range that fits."""
    extremes = []
    for block in blocks:
        if block.dtype.kind == "u" and block.itemsize <= 2:
            return 256**block.itemsize - 1
        if block.dtype.kind not in "biuf":
            raise InputError(f"Pixels must be numbers, and {origin} holds {block.dtype}.")
        extremes += [float(block.min()), float(block.max())]
    low, high = np.min(extremes), np.max(extremes)
    # Resampling leaves floats a rounding error past their range.
    for white in (1, 255) if block.dtype.kind == "f" else (1, 255, 65535):
        if -0.002 * white <= low <= high <= 1.002 * white:
            return white
    if grey and block.dtype.kind == "i" and -32768 <= low <= high <= 65535:
        return 65535  # Signed scans, such as CT in Hounsfield units.
    raise InputError(
        f"The pixels of {origin} run from {low:g} to {high:g}. Give integers of 8 or 16 bits, or "
        "floats from 0 to 1, not normalised."
    )
