"""Reads a folder tree ``domain/class/image``, with or without folders for splits."""

import collections
import os
from pathlib import Path

import numpy as np

from jaxdgp.data.checks import warn_once
from jaxdgp.data.images import pixels
from jaxdgp.data.readers.collection import Collection, picture_files, printable
from jaxdgp.data.splits import SPLIT_WORDS
from jaxdgp.data.tables.table import Table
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
    """Its columns: ``domain``, ``label``, ``folder`` (any below the class) and ``file`` (stem).

    Folders named train, val or test, at any of the first three levels, make the column ``split``.
    """
    names = find_images(root, depth=2)
    parts = [printable(name).split("/") for name in names]
    splits = _take_splits(root, parts)
    columns = {
        "domain": [part[0] for part in parts],
        "label": [part[1] for part in parts],
        "folder": [part[2] if len(part) > 3 else "" for part in parts],
        "file": [_stem(part[-1]) for part in parts],
    } | ({"split": splits} if any(splits) else {})
    files = [root / name for name in names]
    return Collection(
        table=Table(root, {key: np.array(values) for key, values in columns.items()}),
        where=lambda row: str(files[row]),
        files=files,
        pictures=picture_files(root, names, files),
    )


def _take_splits(root: Path, parts: list[list[str]]) -> list[str]:
    """Each image's split, or a blank. The split's folder is taken out of its ``parts``."""
    below: dict[tuple[str, ...], set[str]] = collections.defaultdict(set)
    for folders in {tuple(part[:-1][:3]) for part in parts}:
        for depth, name in enumerate(folders):
            below[folders[:depth]].add(name)

    def holds_splits(folder: tuple[str, ...]) -> bool:
        names = below.get(folder, set())
        others = sorted(name for name in names if name.lower() not in SPLIT_WORDS)
        # One class may be called train, as in DomainNet.
        if others and len(names) - len(others) > 1 and len(folder) == 1:
            raise InputError(
                f"{root / folder[0]} has folders for splits, and beside them {some(others)}. "
                "Move those away, or into a split."
            )
        return bool(names) and not others

    levels = {folder for folder in below if holds_splits(folder)}
    # In train/site/cat/image the third names recur. train/cat/patient/image has a domain `train`.
    third = [below.get((split, name), set()) for split in below[()] for name in below[(split,)]]
    if () in levels and not (all(third) and len(set.intersection(*third)) > 1):
        levels.remove(())
    splits = []
    for part in parts:
        level = next((n for n in range(3) if tuple(part[:n]) in levels), None)
        if level is not None and level < len(part) - 1 and len(part) < 4:
            raise InputError(
                f"The folders in {root.joinpath(*part[:level])} are splits, and {'/'.join(part)} "
                "has no folder for its class. Lay the images out as domain/split/class/image, or "
                "give a manifest with their labels."
            )
        splits.append("" if level is None or len(part) < 4 else part.pop(level))
    return splits


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(pixels.SUFFIXES) else name
