"""Decodes pictures once, in parallel, into a memory-mapped file in the user's cache folder."""

import concurrent.futures
import contextlib
import hashlib
import itertools
import logging
import math
import os
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from jaxdgp.datasets.folders import stamp
from jaxdgp.datasets.images import pixels
from jaxdgp.datasets.readers.collection import Pictures
from jaxdgp.errors import InputError
from jaxdgp.progress import progress
from jaxdgp.storage.files import cache_folder, drafted

_LOG = logging.getLogger(__name__)
_T = TypeVar("_T")
# Raise it whenever `pixels` would give other values, so that old caches are not used.
_VERSION = 1
_PICTURES_AT_ONCE = 16
_BYTES_IN_MEMORY = 256 << 20


class Decoded(NamedTuple):
    """Images in the order of their hashes, which is the same whatever form they came in.

    Attributes:
      images: ``uint8`` ``[n, side, side, channels]``, memory-mapped.
      order: ``[n]`` the index of each among the pictures.
      hashes: ``[n]`` of the full-size pixels, so equal for copies of one picture.
    """

    images: np.ndarray
    order: np.ndarray
    hashes: np.ndarray


def decode_each(pictures: Pictures, finish: Callable[[Image.Image], _T]) -> Iterator[_T]:
    """``finish`` of every picture, in order. The unreadable ones end it with one error."""

    def work(batch: list[pixels.Picture]) -> list[_T | pixels.Unreadable]:
        results: list[_T | pixels.Unreadable] = []
        for picture in batch:
            try:
                results.append(finish(pixels.decode(picture)))
            except pixels.Unreadable as error:
                results.append(pixels.Unreadable(str(error)))  # Its traceback would hold pixels.
        return results

    waiting, names, faults = iter(pictures.read()), iter(pictures.names), []
    batches = iter(lambda: list(itertools.islice(waiting, _PICTURES_AT_ONCE)), [])
    # Threads suffice, since the decoders release the interpreter's lock.
    threads = min(os.cpu_count() or 1, 16)
    with (
        concurrent.futures.ThreadPoolExecutor(threads) as pool,
        progress("Decoding", len(pictures.names), "image") as advance,
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
    ):
        while wave := list(itertools.islice(batches, 2 * threads)):
            for result in itertools.chain.from_iterable(pool.map(work, wave)):
                name = next(names)
                advance(1)
                if isinstance(result, pixels.Unreadable):
                    faults.append(f"\n  {name}: {result}")
                elif not faults:
                    yield result
    if len(faults) == len(pictures.names) > 20:
        raise InputError(
            f"None of the {len(faults)} images of {pictures.origin} can be read. A manifest's "
            f"paths start at its own folder. The first are:{''.join(faults[:5])}"
        )
    if faults:
        raise InputError(
            f"{len(faults)} of the {len(pictures.names)} images of {pictures.origin} cannot be "
            f"read. Mend or remove them:{''.join(faults)}"
        )


def decode_cached(pictures: Pictures, largest_side: int) -> Decoded:
    """Pictures as squares of the side of the largest, up to ``largest_side``; grey if all are."""
    folder = cache_folder() / "decoded" / _hash(pictures.origin, largest_side)
    version = _hash(_VERSION, stamp(pictures.files), pictures.names.tolist())
    images, index = folder / f"{version}.npy", folder / f"{version}-index.npy"
    with contextlib.suppress(OSError, ValueError, EOFError):
        return _open(images, index)
    _LOG.info("Decoding %s images into %s", f"{len(pictures.names):,}", folder)
    try:
        # The owner's alone: these may be pictures of patients.
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(exist_ok=True)
        _write(pictures, largest_side, images, index)
        for entry in folder.glob("[!.]*"):
            if not entry.name.startswith(version):
                entry.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write decoded images to {folder}: {error.strerror or error}. "
            "Free some space there, or point XDG_CACHE_HOME at another folder."
        ) from error
    return _open(images, index)


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:24]


def _open(images: Path, index: Path) -> Decoded:
    order, hashes = np.load(index)
    return Decoded(np.load(images, mmap_mode="r"), order, hashes)


def _write(pictures: Pictures, largest: int, images: Path, index: Path) -> None:
    def shrink(image: Image.Image) -> tuple[int, Image.Image]:
        digest = hashlib.sha256(repr(image.size).encode() + image.tobytes()).digest()
        if max(image.size) > largest:
            image = image.resize((largest, largest), Image.Resampling.BILINEAR)
        return int.from_bytes(digest[:8], signed=True), image

    # Side, channels and order are known only when all have been seen, so they wait on the disk.
    with tempfile.TemporaryFile(dir=images.parent) as scratch:
        hashes, places = [], []
        for digest, image in decode_each(pictures, shrink):
            hashes.append(digest)
            places.append((scratch.tell(), scratch.write(image.tobytes()), image.mode, image.size))
        side = max(max(size) for *_, size in places)
        shape = (side, side, max(len(mode) for _, _, mode, _ in places))
        order = np.argsort(hashes, kind="stable")

        def final(row: int) -> np.ndarray:
            start, length, mode, size = places[row]
            scratch.seek(start)
            return pixels.fit(Image.frombytes(mode, size, scratch.read(length)), *shape)

        _save(images, (len(order), *shape), map(final, order))
    with drafted(index, InputError) as draft, open(draft, "wb") as file:
        np.save(file, np.stack([order, np.array(hashes, np.int64)[order]]))


def _save(path: Path, shape: tuple[int, ...], blocks: Iterable[np.ndarray]) -> None:
    """Writes a ``.npy`` file piece by piece: a full disk would kill a process that maps it."""
    with drafted(path, InputError) as draft, open(draft, "wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for block in blocks:
            file.write(block.tobytes())


def derive(
    images: np.ndarray,
    rows: np.ndarray,
    change: Callable[[np.ndarray, Any], np.ndarray] | None = None,
    amounts: np.ndarray | None = None,
) -> np.ndarray:
    """``images[rows]``, each changed by its amount. What is too large for memory is cached too."""
    amounts = np.zeros(len(rows), int) if amounts is None else amounts
    if not amounts.any() and np.array_equal(rows, np.arange(len(images))):
        return images
    shape = (len(rows), *images.shape[1:])
    step = max(1, (16 << 20) // math.prod(shape[1:]))
    file = Path(str(images.filename)) if isinstance(images, np.memmap) else None

    def blocks() -> Iterator[np.ndarray]:
        for start in range(0, len(rows), step):
            # Mapped anew for each block, so that the pages read do not pile up in memory.
            whole = images if file is None else np.load(file, mmap_mode="r")
            block, by = np.asarray(whole)[rows[start : start + step]], amounts[start : start + step]
            for amount in np.unique(by[by != 0]).tolist():
                assert change is not None
                block[by == amount] = change(block[by == amount], amount)
            yield block

    if math.prod(shape) <= _BYTES_IN_MEMORY or file is None:
        return np.concatenate(list(blocks()))
    setup = _hash(change and change.__name__, rows.tolist(), amounts.tolist())
    path = file.with_stem(f"{file.stem}-{setup}")
    with contextlib.suppress(OSError, ValueError, EOFError):
        return np.load(path, mmap_mode="r")
    _save(path, shape, blocks())
    return np.load(path, mmap_mode="r")
