"""Image paths that follow from a table's columns, as in ``patient_{patient}/x_{x_coord}.png``."""

import itertools
import os
import re
import string
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxdgp.data.checks import warn_once
from jaxdgp.data.images import pixels
from jaxdgp.data.tables.table import Table
from jaxdgp.errors import InputError

_MOST_IMAGES = 1000
_MOST_ENTRIES = 20_000
_MOST_COLUMNS = 50


def is_pattern(text: str | None, table: Table) -> bool:
    return text is not None and "{" in text and table.find(text) is None


def fill(pattern: str, table: Table) -> list[str]:
    """Each row's path. Cells are text, so ``{patient:0>3}`` pads one with zeros."""
    try:
        parts = list(string.Formatter().parse(pattern))
        columns = [
            [f"{before}{cell:{form}}" for cell in table.text(name).tolist()]
            if name is not None
            else [before] * len(table)
            for before, name, form, _ in parts
        ]
    except InputError:
        raise
    except ValueError as error:
        raise InputError(
            f"data.image is not a pattern such as images/{{id}}.png or {{id:0>5}}.png: {error}."
        ) from error
    return list(map("".join, zip(*columns, strict=True)))


def warn_of_unnamed_images(table: Table, folder: Path) -> None:
    """Warns if a table of features lies beside as many images as it has rows."""
    wanted = min(len(table), _MOST_IMAGES)
    entries = itertools.islice(_walk(folder), _MOST_ENTRIES)
    found = list(
        itertools.islice((e for e in entries if e.lower().endswith(pixels.SUFFIXES)), wanted)
    )
    if len(found) < 0.9 * wanted:
        return
    example = Path(found[len(found) // 2]).relative_to(folder).as_posix()
    guess = _guess(table, folder, example)
    fix = f"data.image='{guess}'" if guess else "data.image, to a pattern such as 'images/{id}.png'"
    warn_once(
        f"No column of {table.path} names the images beside it, such as {example}, so its columns "
        f"are the features and no image is read. To train on the images, set {fix}."
    )


def _walk(folder: Path, depth: int = 3) -> Iterator[str]:
    try:
        with os.scandir(folder) as listing:
            entries = list(itertools.islice(listing, _MOST_ENTRIES))
    except OSError:
        return
    # Reports have figures of their own.
    if not any(entry.name == "report.html" for entry in entries):
        for entry in entries:
            if not entry.name.startswith("."):
                yield entry.path
                if depth and entry.is_dir(follow_symlinks=False):
                    yield from _walk(Path(entry.path), depth - 1)


def _guess(table: Table, folder: Path, example: str) -> str | None:
    """A pattern made from one image's path, if it finds the images of other rows too."""
    cells = {name: table.text(name) for name in table.columns[:_MOST_COLUMNS]}
    starts = [match.start() for match in re.finditer(r"[^\W_]+", example)]
    ends = [match.end() for match in re.finditer(r"[^\W_]+", example)]
    pieces = [example[start:end] for start in starts for end in ends if start < end]
    # The image's row is the one whose cells spell most of its path.
    spelt = {name: np.isin(v, pieces) * np.strings.str_len(v) for name, v in cells.items()}
    row = int(np.argmax(sum(spelt.values())))
    pattern = example
    for name in sorted(cells, key=lambda name: (-spelt[name][row], -len(set(cells[name][:1000])))):
        if spelt[name][row]:
            whole = rf"(?<![^\W_]){re.escape(cells[name][row])}(?![^\W_])(?![^{{]*}})"
            pattern = re.sub(whole, f"{{{name}}}".replace("\\", r"\\"), pattern)
    try:
        tried = fill(pattern, table)[:: max(1, len(table) // 20)]
    except InputError:
        return None
    fits = len(set(tried)) == len(tried) and all((folder / path).is_file() for path in tried)
    return pattern if fits else None
