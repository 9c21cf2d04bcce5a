"""Reads MNIST and Fashion-MNIST from their IDX files, plain or gzipped."""

import functools
import gzip
import hashlib
import zlib
from pathlib import Path

import numpy as np

from jaxdgp.data.downloads import fetch
from jaxdgp.data.folders import stamp
from jaxdgp.errors import InputError
from jaxdgp.storage import files

_IMAGES, _LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
MIRRORS = {
    "mnist": (
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
    ),
    "fashion_mnist": (
        "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion/",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    ),
}
# Of the decompressed bytes, because copies differ in their gzip wrappers.
SHA256 = {
    ("mnist", _IMAGES): "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    ("mnist", _LABELS): "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    ("fashion_mnist", _IMAGES): "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    ("fashion_mnist", _LABELS): "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
}


def read_training_set(folder: str) -> tuple[np.ndarray, np.ndarray]:
    """Images ``[60000, 28, 28, 1]`` and labels of ``mnist`` or ``fashion_mnist``.

    All of our splits come from this one file. The official test images have other writers, which
    would put a shift between members and non-members.
    """
    return _read(folder, _IMAGES)[..., None], _read(folder, _LABELS).astype(np.int32)


def _read(folder: str, name: str) -> np.ndarray:
    checksum = SHA256[folder, name]
    urls = [f"{mirror}{name}.gz" for mirror in MIRRORS[folder]]
    path = fetch(f"{folder}/{name}.gz", urls, lambda file: _content(file, checksum) is not None)
    if (array := _array(path, checksum, stamp([path]))) is None:
        raise InputError(
            f"{path} is damaged: its content is not that of the published file. "
            f"Delete it to have it downloaded again, or replace it with {urls[0]}"
        )
    return array


@functools.lru_cache(len(SHA256))
def _array(path: Path, checksum: str, version: str) -> np.ndarray | None:
    if (data := _content(path, checksum)) is None:
        return None
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def _content(path: Path, checksum: str) -> bytes | None:
    """A file's decompressed bytes, or None if they are not the expected ones."""
    data = files.read_bytes(files.as_path(path))
    # Browsers unpack a download without renaming it, so the name does not tell.
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error):
            return None
    return data if hashlib.sha256(data).hexdigest() == checksum else None
