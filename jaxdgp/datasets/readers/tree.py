"""Reads a folder tree ``domain/class/image``."""

import os
from pathlib import Path

import numpy as np

from jaxdgp.datasets.checks import warn_once
from jaxdgp.datasets.images import pixels
from jaxdgp.datasets.readers.collection import Collection, memory_table, picture_files, printable
from jaxdgp.errors import InputError, some


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def subfolders(folder: Path) -> list[Path]:
    """The folders in a folder, by name, less hidden ones."""
    return sorted(path for path in folder.glob("*/") if path.is_dir() and not _is_hidden(path.name))


def find_images(root: Path, depth: int = 0) -> list[str]:
    """The images at least ``depth`` folders below ``root``, by name. All else is counted aloud."""
    images, hidden, stray, empty = [], [], [], []

    def visit(folder: Path, prefix: str, above: tuple[Path, ...]) -> None:
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from error
        above = (*above, folder.resolve())
        if prefix and all(_is_hidden(entry.name) for entry in entries):
            empty.append(prefix)
        for entry in entries:
            path, name = folder / entry.name, prefix + entry.name
            if _is_hidden(entry.name):
                hidden.append(name)
            elif entry.is_dir() and path.resolve() not in above:
                visit(path, f"{name}/", above)
            elif len(above) > depth and pixels.is_image(path):
                images.append(name)
            else:
                stray.append(name)

    visit(root, "", ())
    if not images:
        layout = " laid out as domain/class/image" if depth else ""
        held = f"It holds {some(stray, 3)}." if stray else "It is empty."
        raise InputError(f"The folder {root} has no images{layout}. {held}")
    if lost := [name for name in empty if name.count("/") < depth]:
        raise InputError(f"The domain folder {some(lost)} of {root} is empty. Fill or remove it.")
    if hidden or stray:
        warn_once(
            f"Skipped {len(hidden) + len(stray)} files in {root}, {len(hidden)} hidden and "
            f"{len(stray)} stray: {some(stray + hidden)}."
        )
    if empty:
        warn_once(f"These folders of {root} are empty: {some(empty, 20)}.")
    return images


def read_tree(root: Path) -> Collection:
    """Its columns: ``domain``, ``label``, ``folder`` (any below the class) and ``file`` (stem)."""
    names = find_images(root, depth=2)
    parts = [printable(name).split("/") for name in names]
    columns = {
        "domain": [part[0] for part in parts],
        "label": [part[1] for part in parts],
        "folder": [part[2] if len(part) > 3 else "" for part in parts],
        "file": [_stem(part[-1]) for part in parts],
    }
    files = [root / name for name in names]
    return Collection(
        table=memory_table(root, {key: np.array(values) for key, values in columns.items()}),
        where=lambda row: str(files[row]),
        files=files,
        pictures=picture_files(root, names, files),
    )


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(pixels.SUFFIXES) else name
