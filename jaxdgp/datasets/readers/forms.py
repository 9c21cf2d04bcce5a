"""Tells the forms of a user's data apart, and hands each to its reader."""

import os
from collections.abc import Sequence
from pathlib import Path

from jaxdgp.datasets.images import pixels
from jaxdgp.datasets.readers import tfds_data
from jaxdgp.datasets.readers.collection import Collection
from jaxdgp.datasets.readers.manifest import read_rows
from jaxdgp.datasets.readers.npz import read_npz
from jaxdgp.datasets.readers.tree import read_tree
from jaxdgp.errors import InputError

FORMS = "a folder tree domain/class/image, a table or manifest (CSV, TSV), an NPZ file or tfds:NAME"


def local_path(text: str | os.PathLike[str]) -> Path:
    """The absolute path of a file or folder that exists."""
    if "://" in str(text):
        raise InputError(f"{text} is not on this machine. Copy it to a disk, or mount it.")
    path = Path(os.path.abspath(os.path.expanduser(text)))
    if not os.path.exists(path):
        raise InputError(f"There is no file or folder {path}. Check the path.")
    return path


def read_collection(
    text: str,
    expect: tuple[str, ...],
    image: str | None,
    ignore: Sequence[str] = (),
    usual: str | None = None,
) -> Collection:
    """The rows at a path.

    Args:
      text: the path, or ``tfds:NAME``.
      expect: columns by which to know a table's header under a title.
      image: the column, array or feature that holds the inputs; None to find it.
      ignore: columns that do not hold the inputs.
      usual: what to take for ``image`` if the data has it: the name that training read.
    """
    if text.startswith(tfds_data.PREFIX):
        return tfds_data.read_tfds(text.removeprefix(tfds_data.PREFIX), image, usual)
    path = local_path(text)
    if path.is_dir():
        return read_tree(path)
    if path.suffix.lower() == ".npz":
        return read_npz(path, image, usual)
    if path.suffix.lower() in (*pixels.SUFFIXES, ".npy", ".zip", ".tar", ".tgz"):
        raise InputError(f"{path} is not a dataset as it stands. Give {FORMS}.")
    return read_rows(path, expect, image, usual, ignore)
