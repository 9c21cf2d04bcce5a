"""Reads lists whose lines are ``path label``: a file for each domain, or for each of its splits."""

import collections
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxdgp.data.checks import warn_once
from jaxdgp.data.images import pixels
from jaxdgp.data.readers.collection import Collection, picture_files, printable
from jaxdgp.data.readers.image_folder import locate
from jaxdgp.data.splits import SPLIT_WORDS
from jaxdgp.data.tables.limits import require_within
from jaxdgp.data.tables.read import decode
from jaxdgp.data.tables.table import Table
from jaxdgp.errors import InputError, some
from jaxdgp.types import TEST, TRAIN, VAL

_SUFFIXES = (".txt", ".list", ".lst")
_IMAGE = "|".join(map(re.escape, pixels.SUFFIXES))
# A path may have spaces, as in Office-Home's "Real World/...", so its suffix ends it.
_LINE = re.compile(rf"""["']?(.+(?:{_IMAGE}))["']?[\s,;]+["']?([^\t,;"']+?)["']?[\s,;]*""", re.I)
_FIRST_PATH = re.compile(rf"""\A\s*(#[^\r\n]*+\s++)*+[^\r\n]+({_IMAGE})["']?[ \t,;]+\S""", re.I)
_LONGEST_LINE = 4096


def is_list(path: Path) -> bool:
    """Whether a file starts with an image's path, where a table would have its header."""
    if path.suffix.lower() not in _SUFFIXES or path.name.startswith(".") or not path.is_file():
        return False
    with open(path, "rb") as file:
        # The suffix is ASCII in any encoding, once UTF-16's zeros have gone.
        start = file.read(_LONGEST_LINE).replace(b"\0", b"").decode("ascii", "ignore")
    return bool(_FIRST_PATH.match(start))


def lists_in(folder: Path) -> list[Path]:
    """A list that does not look like one would be a domain lost, so the others are named."""
    files = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in _SUFFIXES)
    lists = list(filter(is_list, files))
    if lists and (others := [path.name for path in files if path not in lists]):
        warn_once(
            f"Skipped {some(others)} in {folder}: a list starts with an image's path and its label."
        )
    return lists


def read_lists(files: Sequence[Path], image_path: Path | None, encoding: str | None) -> Collection:
    """Its columns: ``domain``, ``label``, and ``split`` if the files' names give one."""
    rows: dict[tuple[str, Path], tuple[str, str, str, str]] = {}
    repeats = 0
    # PACS's lists for testing hold their domain whole, so an image keeps its first split.
    for file in sorted(files, key=lambda file: (TRAIN, VAL, TEST, "").index(_role(file)[1])):
        domain, split = _role(file)
        names, labels, lines = zip(*_entries(file, encoding), strict=True)
        images = locate(names, file, image_path, domain)
        for image, name, label, line in zip(images, names, labels, lines, strict=True):
            place = f"line {line} of {file}"
            _, earlier, _, first = rows.setdefault((domain, image), (name, label, split, place))
            repeats += first != place
            if earlier != label:
                raise InputError(
                    f"{name} has the label {earlier} on {first}, and {label} on {place}. Mend one."
                )
    if repeats:
        warn_once(
            f"{repeats:,} lines of the lists in {files[0].parent} repeat an image of their domain, "
            "and are left out. An image keeps the first of its splits train, val and test."
        )
    domains, paths = zip(*rows, strict=True)
    ids, classes, splits, places = zip(*rows.values(), strict=True)
    if max(collections.Counter(ids).values()) > 1:
        ids = tuple(f"{domain}/{name}" for domain, name in zip(domains, ids, strict=True))
    columns = {"domain": domains, "label": classes} | ({"split": splits} if any(splits) else {})
    return Collection(
        table=Table(files[0].parent, {k: np.array(v) for k, v in columns.items()}),
        where=places.__getitem__,
        files=[*files, *paths],
        pictures=picture_files(some(files, 3), ids, paths),
    )


def _role(file: Path) -> tuple[str, str]:
    """A list's domain and split, as in ``photo.txt`` or ``art_painting_crossval_kfold.txt``."""
    stem = printable(file.stem)
    words = "|".join(SPLIT_WORDS)
    named = re.fullmatch(rf"(?P<domain>.+?)[-_. ](?P<split>{words})(_kfold|_list)?", stem, re.I)
    named = named or re.fullmatch(rf"(?P<split>{words})[-_. ](?P<domain>.+)", stem, re.I)
    return (named["domain"], SPLIT_WORDS[named["split"].lower()]) if named else (stem, "")


def _entries(file: Path, encoding: str | None) -> list[tuple[str, str, int]]:
    """Each line's path, label and number."""
    require_within(file, file.stat().st_size, "bytes as a table")
    notes: list[str] = []
    lines, entries = decode(file, file.read_bytes(), encoding, notes).splitlines(), []
    for note in notes:
        warn_once(note)
    for number, line in enumerate(lines, 1):
        if not line.strip(" \t,;") or line.startswith("#"):
            continue
        match = _LINE.fullmatch(line.strip()) if len(line) < _LONGEST_LINE else None
        if not match or re.fullmatch(r"[-\d.]+(\s+[-\d.]+)+", match[2]):
            raise InputError(
                f"Line {number} of {file} is not an image's path and one label: {line[:120]!r}. "
                "Mend it; or give a manifest, whose first line names its columns."
            )
        entries.append((match[1], match[2], number))
    return entries
