"""Reads a table: a manifest with a path per image, or a plain table of features."""

import functools
from collections.abc import Sequence
from pathlib import Path

from jaxdgp.data.folders import stamp
from jaxdgp.data.images import pixels
from jaxdgp.data.readers import patterns
from jaxdgp.data.readers.collection import Collection, picture_files
from jaxdgp.data.readers.image_folder import locate
from jaxdgp.data.tables.read import read_table
from jaxdgp.data.tables.table import Table
from jaxdgp.errors import InputError


@functools.lru_cache(2)
def _table(path: Path, expect: tuple[str, ...], encoding: str | None, version: str) -> Table:
    return read_table(path, expect, encoding)


def read_rows(
    path: Path,
    expect: tuple[str, ...],
    image: str | None,
    usual: str | None,
    ignore: Sequence[str],
    image_path: Path | None,
    encoding: str | None,
) -> Collection:
    """A table file. The arguments are those of `forms.read_collection`."""
    table = _table(path, expect, encoding, stamp([path]))
    column = image or table.find(usual or "") or _path_column(table, ignore)
    if column is None and patterns.is_pattern(usual, table):
        column = usual
    if column is None:
        return Collection(table=table, where=table.where, files=[path])
    if patterns.is_pattern(column, table):
        names = patterns.fill(column, table)
    else:
        column = table.column(column)
        names = table.text(column).tolist()
    if "" in names:
        raise InputError(
            f"The path at {table.where(names.index(''), column)} is blank. Fill it in."
        )
    files = locate(names, path, image_path)
    seen: set[str] = set()
    for row, name in enumerate(names):
        if name in seen:
            names[row] = f"{name} (line {table.lines[row]})"
        seen.add(name)
    pictures = picture_files(path, names, files)
    return Collection(
        table=table, where=table.where, files=[path, *files], pictures=pictures, input_name=column
    )


def _path_column(table: Table, ignore: Sequence[str]) -> str | None:
    ignored = {table.find(name) for name in ignore}
    found = []
    for column in table.columns:
        cells = table.text(column)[:200].tolist()
        paths = sum(cell.lower().endswith(pixels.SUFFIXES) for cell in cells)
        if column not in ignored and 2 * paths > len(cells):
            found.append(column)
    if len(found) > 1:
        raise InputError(
            f"Several columns of {table.path} name images: {', '.join(found)}. "
            "Choose one with data.image."
        )
    return found[0] if found else None
