"""The one reader of users' tables. It takes files as people and spreadsheets save them.

No row is ever dropped or retyped in silence: cells stay text until a caller asks for numbers, and
a file that could be read in two ways is refused with the line that makes it so.
"""

import codecs
import collections
import contextlib
import csv
import gzip
import io
import itertools
import logging
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxdgp.errors import InputError
from jaxdgp.storage import files
from jaxdgp.tables.table import TEXT, Table, fold

_LOG = logging.getLogger(__name__)

MOST_BYTES = 2 * 2**30
MOST_CELLS = 200_000_000

_DELIMITERS = ",;\t"
_SNIFFED_LINES = 100
_CELLS_PER_BLOCK = 2**16
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive, such as an Excel workbook or an NPZ file",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1": "a Parquet file",
    b"\x93NUMPY": "a single NumPy array",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
}


class _Layout(NamedTuple):
    delimiter: str
    lines_above: int
    header: list[str]


def read_table(path: files.PathLike, expect: Sequence[str] = ()) -> Table:
    """Reads a table with commas, semicolons or tabs, plain or gzipped.

    Args:
      expect: names of columns that help to find the header under a title. They may be absent.
    """
    with _as_text(path, _read_bytes(path)) as stream:
        head = list(itertools.islice(stream, _SNIFFED_LINES))
        if not any(line.strip(_DELIMITERS + " \r\n") for line in head):
            raise InputError(f"{path} is empty. It needs a header and at least one row.")
        layout = _find_layout(path, head, {fold(name) for name in expect})
        cells, lines = _read_rows(path, itertools.chain(head[layout.lines_above :], stream), layout)
    notes = []
    if any(line.strip(_DELIMITERS + " \r\n") for line in head[: layout.lines_above]):
        notes.append(f"Took line {layout.lines_above + 1} of {path} as the header, under a title.")
    named = _name_columns(path, layout.header, cells, notes)
    for note in notes:
        _LOG.info("%s", note)
    return Table(path, named, lines, notes, layout.delimiter)


def _read_bytes(path: files.PathLike) -> bytes:
    too_large = InputError(
        f"{path} holds more than {MOST_BYTES / 2**30:g} GiB of text, the limit for a table. "
        "Use fewer rows or columns, or an NPZ file."
    )
    try:
        file = files.as_path(path)
        if file.is_dir():
            raise InputError(f"{path} is a folder. Name a table in it.")
        if file.stat().length > MOST_BYTES:
            raise too_large
        data = file.read_bytes()
        if data.startswith(b"\x1f\x8b"):
            # The size that a gzip file states can be wrong, so count before anything is kept.
            with gzip.GzipFile(fileobj=io.BytesIO(data)) as packed:
                if packed.seek(MOST_BYTES + 1) > MOST_BYTES:
                    raise too_large
            data = gzip.decompress(data)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged or cut off: {error}. Copy it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    for start, kind in _NOT_TEXT.items():
        if data.startswith(start):
            raise InputError(f"{path} is {kind}, not a table of text. Save it as CSV.")
    return data


def _as_text(path: files.PathLike, data: bytes) -> io.TextIOWrapper:
    # A fixed order, since a statistical detector takes some valid UTF-8 for Windows-1252.
    marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ["utf-16"] if marked else ["utf-8-sig", "cp1252"]:
        with contextlib.suppress(UnicodeDecodeError):
            if "\0" not in data.decode(encoding):
                return io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    raise InputError(
        f"{path} is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark. "
        "Save it as CSV in UTF-8."
    )


def _find_layout(path: files.PathLike, head: Sequence[str], expect: set[str]) -> _Layout:
    """Tries each delimiter, and takes the one whose header fits best."""
    candidates = []
    for delimiter in _DELIMITERS:
        reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        rows, above = [], 0
        with contextlib.suppress(csv.Error):
            for row in reader:
                if any(cell.strip() for cell in row):
                    rows.append(_Layout(delimiter, above, [cell.strip() for cell in row]))
                above = reader.line_num
        if rows:
            candidates.append(_best_header(rows, expect))
    if not candidates:
        raise InputError(f"{path} has no header in its first {_SNIFFED_LINES} lines.")
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _best_header(rows: Sequence[_Layout], expect: set[str]) -> tuple[tuple[float, ...], _Layout]:
    """The header among ``rows``, and a rank by which to compare it with another delimiter's."""

    def filled(row: _Layout) -> int:
        return sum(map(bool, row.header))

    def matches(row: _Layout) -> int:
        return len(expect.intersection(map(fold, row.header)))

    # The lower half is clear of any title. A title is shorter than the rows below, or padded.
    body = rows[len(rows) // 2 :]
    usual = collections.Counter(map(filled, body)).most_common(1)[0][0]
    wide = [row for row in rows if filled(row) > usual / 2]
    header = max(wide, key=matches)
    if matches(header) < matches(best := max(rows, key=matches)):
        header = best
    elif not matches(header):
        header = _below_captions(wide)
    below = [len(row.header) for row in rows if row.lines_above > header.lines_above]
    agreeing = below.count(len(header.header)) / max(len(below), 1)
    words = sum(map(_is_word, header.header))
    return (matches(header), words > 1, agreeing > 0.5, words), header


def _below_captions(rows: Sequence[_Layout]) -> _Layout:
    """The first row, unless a longer one of nothing but words follows it."""
    for row, following in itertools.pairwise(rows):
        names, more = ([cell for cell in each.header if cell] for each in (row, following))
        if len(more) <= len(names) + 1 or not all(map(_is_word, more)):
            return row
    return rows[0]


def _is_word(cell: str) -> bool:
    return not re.fullmatch(r"[-+\d.,;\seE]*", cell) or cell in ("e", "E")


def _read_rows(
    path: files.PathLike, stream: Iterator[str], layout: _Layout
) -> tuple[list[np.ndarray], np.ndarray]:
    """The columns, and the line on which each row starts. Rows without any text are passed over."""
    reader = csv.reader(stream, delimiter=layout.delimiter, skipinitialspace=True, strict=True)
    width = len(layout.header)
    named = max(index for index, name in enumerate(layout.header) if name) + 1
    blocks: list[list[np.ndarray]] = [[] for _ in range(width)]
    pending: list[str] = []
    lines: list[int] = []

    def store() -> None:
        if len(lines) * width > MOST_CELLS:
            raise InputError(
                f"{path} has more than {MOST_CELLS:,} cells, the limit for a table. "
                "Use fewer rows or columns, or an NPZ file."
            )
        stripped = list(map(str.strip, pending))
        for index, column in enumerate(blocks):
            column.append(np.array(stripped[index::width], dtype=TEXT))
        pending.clear()

    line, block = layout.lines_above + 1, max(_CELLS_PER_BLOCK, 256 * width)
    try:
        next(reader)
        line = layout.lines_above + reader.line_num + 1
        for row in reader:
            if (row and row[0].strip()) or "".join(row).strip():
                if len(row) != width:
                    if len(row) < named or "".join(row[width:]).strip():
                        raise _ragged(path, line, len(row), layout)
                    row = (row + [""] * width)[:width]
                pending += row
                lines.append(line)
                if len(pending) >= block:
                    store()
            line = layout.lines_above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Cannot read the row that starts on line {line} of {path}: {error}. "
            "Look for a quotation mark that is not closed, or text after one that is."
        ) from error
    store()
    if not lines:
        raise InputError(f"{path} has a header and no rows.")
    # Popping frees each column's blocks as soon as they are joined.
    return [np.concatenate(blocks.pop(0)) for _ in range(width)], np.array(lines)


def _ragged(path: files.PathLike, line: int, count: int, layout: _Layout) -> InputError:
    width = len(layout.header)
    if count < width:
        column = layout.header[count] or f"number {count + 1}"
        fix = f"It ends before column '{column}'. Complete the row, or remove it."
    else:
        fix = f"Put quotation marks around any text or number that holds {layout.delimiter!r}."
    return InputError(
        f"The row on line {line} of {path} has {count} cell{'s' * (count != 1)}, but the header "
        f"on line {layout.lines_above + 1} has {width}. {fix}"
    )


def _name_columns(
    path: files.PathLike, header: Sequence[str], cells: Sequence[np.ndarray], notes: list[str]
) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = {}
    places: dict[str, int] = {}
    for place, (name, column) in enumerate(zip(header, cells, strict=True), 1):
        unnamed = not name or re.fullmatch(r"unnamed: \d+(\.\d+)?", fold(name))
        if unnamed and (column == "").all():
            continue
        if unnamed and not columns:
            notes.append(f"Left out column {place} of {path}, an index without a name.")
            continue
        name = name or f"column {place}"
        if (first := places.setdefault(fold(name), place)) != place:
            raise InputError(
                f"Columns {first} and {place} of {path} are both called '{name}'. Rename one."
            )
        columns[name] = column
    if not columns:
        raise InputError(f"{path} has no named column. Put a header above the rows.")
    return columns
