"""Tells the forms of a user's data apart, and hands each to its reader."""

import os
from collections.abc import Sequence
from pathlib import Path

from jaxdgp.data.checks import warn_once
from jaxdgp.data.images import pixels
from jaxdgp.data.readers import tfds_data
from jaxdgp.data.readers.collection import Collection
from jaxdgp.data.readers.lists import is_list, lists_in, read_lists
from jaxdgp.data.readers.manifest import read_rows
from jaxdgp.data.readers.npz import read_npz
from jaxdgp.data.readers.tree import read_tree, subfolders
from jaxdgp.errors import InputError, some

FORMS = (
    "a folder tree domain/class/image, a table or manifest (CSV, TSV, Parquet, Excel), lists of "
    "`path label`, an NPZ file or tfds:NAME"
)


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
    *,
    encoding: str | None = None,
    image_path: str | None = None,
) -> Collection:
    """The rows at a path.

    Args:
      text: the path, or ``tfds:NAME``.
      expect: columns by which to know a table's header under a title.
      image: the column, array or feature that holds the inputs; None to find it.
      ignore: columns that do not hold the inputs.
      usual: what to take for ``image`` if the data has it: the name that training read.
      encoding: of a table's or a list's text; None to find it.
      image_path: the folder at which their image paths start; None to find it.
    """
    if text.startswith(tfds_data.PREFIX):
        return tfds_data.read_tfds(text.removeprefix(tfds_data.PREFIX), image, usual)
    path = local_path(text)
    start = local_path(image_path) if image_path else None
    if path.is_dir():
        lists = _lists(path)
        return read_lists(lists, start, encoding) if lists else read_tree(path)
    if is_list(path):
        # One list is one domain, which is of no use to train on, but can be predicted.
        return read_lists(lists_in(path.parent) if expect else [path], start, encoding)
    if path.suffix.lower() == ".npz":
        return read_npz(path, image, usual)
    if path.suffix.lower() in (*pixels.SUFFIXES, ".npy", ".zip", ".tar", ".tgz"):
        raise InputError(f"{path} is not a dataset as it stands. Give {FORMS}.")
    return read_rows(path, expect, image, usual, ignore, start, encoding)


def _lists(folder: Path) -> list[Path]:
    """The lists in a folder or in one of its own, unless it is a tree of several domains."""
    folders = subfolders(folder)
    found = [lists for each in (folder, *folders) if (lists := lists_in(each))]
    if found and sum(bool(subfolders(each)) for each in folders) > 1:
        warn_once(
            f"{folder} is read as a tree, so the labels and splits of {some(found[0], 3)} are not "
            "used. To use them, give one of these as data.path."
        )
        return []
    if len(found) > 1:
        places = some(lists[0].parent for lists in found)
        raise InputError(f"There are lists in several folders: {places}. Give one as data.path.")
    return found[0] if found else []
