"""Writes CSV files in which users' text stays text."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from jaxdgp.storage import files

# A spreadsheet runs a cell that starts like this. Leading apostrophes are part of the pattern so
# that `unguard` can undo `guard` for every text.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
# Text without any of these needs neither a guard nor quotation marks.
_SPECIAL = re.compile(r"""^[\s'=+\-@]|[",\r\n]""")
_ROWS_PER_BLOCK = 2**15


def guard(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    """The text that `guard` was given."""
    return text[1:] if text.startswith("'") and guard(text[1:]) == text else text


class _Lines(io.StringIO):
    """Ends each row with a line feed alone, which shell tools expect."""

    def write(self, row: str) -> int:
        return super().write(row[:-2] + "\n")


def _cell(value: object) -> object:
    if isinstance(value, str):
        return guard(value)
    if isinstance(value, float | np.floating) and math.isnan(value):
        return None
    return value


def csv_text(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """A table as CSV. None and NaN become blanks, and floats keep all of their digits."""
    buffer = _Lines()
    # With this line ending the writer quotes cells that hold either of its characters.
    writer = csv.writer(buffer, lineterminator="\r\n")
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)
    return buffer.getvalue()


def write_columns(
    path: files.PathLike, columns: Mapping[str, np.ndarray], order: np.ndarray | None = None
) -> None:
    """Writes a row for each record, as data about persons. Floats keep nine significant digits.

    With ``order``, the rows are written in it, after a column of their ``rank``.
    """
    count = len(next(iter(columns.values())))
    with io.BytesIO() as file:
        file.write(csv_text([*columns] if order is None else ["rank", *columns], []).encode())
        for start in range(0, count, _ROWS_PER_BLOCK):
            rows = np.arange(start, min(start + _ROWS_PER_BLOCK, count))
            ranks, rows = ([], rows) if order is None else ([rows + 1], order[rows])
            block = map(_texts, [*ranks, *(column[rows] for column in columns.values())])
            file.write(("\n".join(map(",".join, zip(*block, strict=True))) + "\n").encode())
        files.write_bytes(files.as_path(path), file.getvalue(), personal=True)


def _texts(column: np.ndarray) -> list[str]:
    values = column.tolist()
    if column.dtype.kind == "f":
        return ["" if math.isnan(value) else f"{value:.9g}" for value in values]
    if column.dtype.kind in "biu":
        return list(map(str, values))
    special = {text: csv_text([text], [])[:-1] for text in set(values) if _SPECIAL.search(text)}
    return [special.get(text, text) for text in values]


def write_csv(
    path: files.PathLike,
    header: Sequence[str],
    rows: Iterable[Iterable[object]],
    *,
    personal: bool = False,
) -> None:
    """Writes `csv_text` to a file that appears whole or not at all."""
    files.write_text(files.as_path(path), csv_text(header, rows), personal=personal)
