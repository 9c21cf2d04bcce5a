"""Decodes pictures once, in parallel, into a memory-mapped file in the user's cache folder."""

import concurrent.futures
import contextlib
import hashlib
import itertools
import logging
import math
import os
import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from jaxdgp.data.folders import stamp
from jaxdgp.data.images import gdcm_worker, pixels, spool
from jaxdgp.data.images.faults import Unreadable
from jaxdgp.data.images.scans import Scan, Survey, Window
from jaxdgp.data.readers.collection import Pictures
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
    """Images of one shape.

    Attributes:
      images: ``uint8`` ``[n, side, side, channels]``, memory-mapped.
      order: ``[n]`` the index of each among the pictures.
      hashes: ``[n]`` equal for copies of one picture.
      surveys: ``[n, 6]`` the `Survey` of each.
    """

    images: np.ndarray
    order: np.ndarray
    hashes: np.ndarray
    surveys: np.ndarray


def _attempts(
    pictures: Pictures, finish: Callable[[pixels.Picture], _T], done: int = 0
) -> Iterator[_T | Unreadable]:
    """``finish`` of every picture after the first ``done``, in order, or why it cannot be read."""

    def work(batch: list[pixels.Picture]) -> list[_T | Unreadable]:
        results: list[_T | Unreadable] = []
        for picture in batch:
            try:
                results.append(finish(picture))
            except Unreadable as error:
                results.append(Unreadable(str(error)))  # Its traceback would hold pixels.
        return results

    waiting = itertools.islice(pictures.read(), done, None)
    batches = iter(lambda: list(itertools.islice(waiting, _PICTURES_AT_ONCE)), [])
    # Threads suffice, since the decoders release the interpreter's lock.
    threads = min(os.cpu_count() or 1, 16)
    with (
        contextlib.ExitStack() as afterwards,
        concurrent.futures.ThreadPoolExecutor(threads) as pool,
        progress("Decoding", len(pictures.names), "image", done) as advance,
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
    ):
        afterwards.callback(gdcm_worker.stop_idle)
        while wave := list(itertools.islice(batches, 2 * threads)):
            for result in itertools.chain.from_iterable(pool.map(work, wave)):
                advance(1)
                yield result


def name_faults(pictures: Pictures, faults: Mapping[int, str], most: int | None = None) -> str:
    """A line for each picture that cannot be read, with the reason."""
    rows = itertools.islice(faults, most)
    return "".join(f"\n  {pictures.names[row]}: {faults[row]}" for row in rows)


def _refusal(pictures: Pictures, faults: Mapping[int, str]) -> InputError:
    if len(faults) == len(pictures.names) > 20:
        return InputError(
            f"None of the {len(faults)} images of {pictures.origin} can be read. The first "
            f"are:{name_faults(pictures, faults, 5)}"
        )
    return InputError(
        f"{len(faults)} of the {len(pictures.names)} images of {pictures.origin} cannot be "
        f"read. Mend or remove them:{name_faults(pictures, faults)}"
    )


def decode_each(
    pictures: Pictures, finish: Callable[[Image.Image], _T], window: Window | None = None
) -> Iterator[_T]:
    """``finish`` of every picture, in order. The unreadable ones end it with one error."""
    faults = {}
    results = _attempts(pictures, lambda picture: finish(pixels.decode(picture, window)))
    for row, result in enumerate(results):
        if isinstance(result, Unreadable):
            faults[row] = str(result)
        elif not faults:
            yield result
    if faults:
        raise _refusal(pictures, faults)


def decode_cached(pictures: Pictures, largest_side: int, window: Window | None = None) -> Decoded:
    """Pictures as squares of the side of the largest, up to ``largest_side``; grey if all are.

    They come in the order of their hashes, which is the same whatever form they came in.
    """

    def shrink(picture: pixels.Picture) -> tuple[spool.Entry, bytes]:
        found = pixels.read(picture, window is not None)
        image = pixels.show(found, window)
        if isinstance(found, Scan) and window is not None:
            content, survey = found.content(), found.survey(window)
        else:
            content, survey = image.tobytes(), None
        digest = _digest(repr(image.size).encode() + content)
        if max(image.size) > largest_side:
            image = image.resize((largest_side, largest_side), Image.Resampling.BILINEAR)
        shape = image.height, image.width, len(image.mode)
        return spool.Entry(digest, *shape, survey=survey or ()), image.tobytes()

    file = _cache_file(pictures, largest_side, window)
    images, index = file.with_suffix(".npy"), file.with_name(f"{file.stem}-index.npy")
    with contextlib.suppress(OSError, ValueError, EOFError):
        return _open(images, index)
    with _writing(file):
        with contextlib.suppress(OSError, ValueError, EOFError):
            return _open(images, index)
        # Side, channels and order are known only when all have been seen.
        entries, _ = _spool(pictures, file, shrink, tolerated=0)
        _sort(file, entries, images, index)
        spool.discard(file)
    return _open(images, index)


def decode_readable(pictures: Pictures, side: int) -> tuple[Decoded, dict[int, str]]:
    """The pictures that can be read, in their own order, as RGB squares; and each other's fault.

    They are written once and never copied, so they may fill most of a disk.
    """

    def stretch(picture: pixels.Picture) -> tuple[spool.Entry, bytes]:
        values = pixels.fit(pixels.decode(picture), side, side, 3).tobytes()
        return spool.Entry(_digest(values), side, side, 3), values

    file, count = _cache_file(pictures, side, "rgb"), len(pictures.names)
    with _writing(file):
        entries, faults = _spool(pictures, file, stretch, count // 2, side * side * 3)
    order = np.setdiff1d(np.arange(count), list(faults)).astype(int)
    images = np.memmap(file, np.uint8, "r", shape=(len(order), side, side, 3))
    hashes = np.array([entry.digest for entry in entries])[order]
    return Decoded(images, order, hashes, np.broadcast_to(Survey(), (len(order), 6))), faults


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:24]


def _digest(values: bytes) -> int:
    return int.from_bytes(hashlib.sha256(values).digest()[:8], signed=True)


def _cache_file(pictures: Pictures, *settings: object) -> Path:
    version = _hash(_VERSION, stamp(pictures.files), pictures.names.tolist())
    return cache_folder() / "decoded" / _hash(pictures.origin, *settings) / f"{version}.pixels"


@contextlib.contextmanager
def _writing(file: Path) -> Iterator[None]:
    """Takes a folder of the cache for one version of its pictures, and clears out the others."""
    folder = file.parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with spool.only_writer(folder):
            for entry in folder.glob("[!.]*"):
                if not entry.name.startswith(file.stem):
                    entry.unlink(missing_ok=True)
            yield
    except OSError as error:
        raise InputError(
            f"Cannot write decoded images to {folder}: {error.strerror or error}. "
            "Free some space there, or point XDG_CACHE_HOME at another folder."
        ) from error


def _spool(
    pictures: Pictures,
    file: Path,
    finish: Callable[[pixels.Picture], tuple[spool.Entry, bytes]],
    tolerated: int,
    least_bytes: int = 0,
) -> tuple[list[spool.Entry], dict[int, str]]:
    """Decodes what ``file`` still lacks."""
    count = len(pictures.names)

    def produce(done: int) -> Iterator[tuple[spool.Entry, bytes]]:
        needed, free = (count - done) * least_bytes, shutil.disk_usage(file.parent).free
        if needed > free:
            raise OSError(f"they need {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free")
        _LOG.info("Decoding %s images into %s", f"{count - done:,}", file.parent)
        for result in _attempts(pictures, finish, done):
            yield (
                (spool.Entry(fault=str(result)), b"") if isinstance(result, Unreadable) else result
            )

    entries = spool.fill(file, count, produce)
    faults = {row: entry.fault for row, entry in enumerate(entries) if entry.fault}
    if len(faults) > tolerated:
        # The cure may be a decoder to install, which changes no file.
        spool.discard(file)
        raise _refusal(pictures, faults)
    return entries, faults


def _open(images: Path, index: Path) -> Decoded:
    with open(index, "rb") as stream:
        order, hashes, surveys = (np.load(stream) for _ in range(3))
    return Decoded(np.load(images, mmap_mode="r"), order, hashes, surveys)


def _sort(file: Path, entries: list[spool.Entry], images: Path, index: Path) -> None:
    """Writes a spool's pictures in one shape, and in the order of their hashes."""
    side = max(max(entry.height, entry.width) for entry in entries)
    shape = (side, side, max(entry.channels for entry in entries))
    starts = np.cumsum([0, *(entry.length for entry in entries)])
    hashes = np.array([entry.digest for entry in entries], np.int64)
    order = np.argsort(hashes, kind="stable")
    with open(file, "rb") as source:

        def final(row: int) -> np.ndarray:
            entry = entries[row]
            source.seek(starts[row])
            mode, size = "L" if entry.channels == 1 else "RGB", (entry.width, entry.height)
            return pixels.fit(Image.frombytes(mode, size, source.read(entry.length)), *shape)

        _save(images, (len(order), *shape), map(final, order))
    with drafted(index, InputError) as draft, open(draft, "wb") as stream:
        surveys = np.array([Survey(*entries[row].survey) for row in order])
        for array in (order, hashes[order], surveys):
            np.save(stream, array)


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
    offset = getattr(images, "offset", 0)

    def blocks() -> Iterator[np.ndarray]:
        for start in range(0, len(rows), step):
            # Mapped anew for each block, so that the pages read do not pile up in memory.
            whole = images if file is None else np.memmap(file, np.uint8, "r", offset, images.shape)
            block, by = np.asarray(whole)[rows[start : start + step]], amounts[start : start + step]
            for amount in np.unique(by[by != 0]).tolist():
                assert change is not None
                block[by == amount] = change(block[by == amount], amount)
            yield block

    if math.prod(shape) <= _BYTES_IN_MEMORY or file is None:
        return np.concatenate(list(blocks()))
    setup = _hash(change and change.__name__, rows.tolist(), amounts.tolist())
    path = file.with_name(f"{file.stem}-{setup}.npy")
    with contextlib.suppress(OSError, ValueError, EOFError):
        return np.load(path, mmap_mode="r")
    _save(path, shape, blocks())
    return np.load(path, mmap_mode="r")
