"""What every form of a user's data is read into, before any column is given a role."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from jaxdgp.data.images.pixels import Picture
from jaxdgp.data.tables.table import Table


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Pictures:
    """Images that have not been decoded yet.

    Attributes:
      origin: where they come from. The cache keeps one version of each origin.
      names: ``[n]`` distinct text, for ids and messages.
      read: yields them in that order.
      files: the files behind them. When one changes, so may they.
    """

    origin: str
    names: np.ndarray
    read: Callable[[], Iterable[Picture]]
    files: Sequence[Path]


def printable(name: str) -> str:
    """A file's name as text that can be stored, even if an old archive left it not in UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def picture_files(origin: object, names: Iterable[str], files: Sequence[Path]) -> Pictures:
    """Pictures that are a file each."""
    return Pictures(
        origin=str(origin),
        names=np.array(list(map(printable, names))),
        read=lambda: files,
        files=files,
    )


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Collection:
    """Rows with named columns. Their inputs are ``pictures``, ``features`` or else the columns.

    Attributes:
      where: a row in words, for a message.
      features: ``[n, features]`` numbers.
      input_name: the column or array that held the inputs.
      files: all the files behind the rows.
    """

    table: Table
    where: Callable[[int], str]
    files: Sequence[Path]
    pictures: Pictures | None = None
    features: np.ndarray | None = None
    input_name: str | None = None
