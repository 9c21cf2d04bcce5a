"""The one reader of users' tables. It takes files as people, R and spreadsheets save them.

No row is ever dropped or retyped in silence: text stays text until a caller asks for numbers, and
a file that could be read in two ways is refused with the line that makes it so.
"""

import contextlib
import csv
import gzip
import io
import itertools
import logging
import re
import statistics
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bs4 import UnicodeDammit
from python_calamine import CalamineError

from jaxdgp.data.tables import typed_files
from jaxdgp.data.tables.limits import LIMITS, require_within
from jaxdgp.data.tables.table import Table, fold, is_blank
from jaxdgp.data.tables.typed import Column
from jaxdgp.errors import InputError
from jaxdgp.storage import files

_LOG = logging.getLogger(__name__)
_DAMAGE = gzip.BadGzipFile, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException
_TOTAL = re.compile(r"(grand )?(totals?|sum(me)?|gesamt(ergebnis)?|итого|合计|average|mean):?")
# A number, a date or a bound such as <5. Units hold digits too, as m2 and 10^9/L do.
_FIGURES = r"[^\w^]*\d(?:[^\w^]|[\deET])*"
_ADVICE = "Name another encoding with --encoding or, to train, data.encoding: windows-1251, say."


class _Row(NamedTuple):
    delimiter: str
    lines_above: int
    last_line: int
    cells: list[str]


def read_table(
    path: files.PathLike, expect: Sequence[str] = (), encoding: str | None = None
) -> Table:
    """Reads delimited text, plain or gzipped, a workbook, or a file of `typed_files`.

    Args:
      expect: names of columns that help to find the header under a title. They may be absent.
      encoding: of text without a byte-order mark; by default UTF-8, or else Windows-1252.
    """
    notes: list[str] = []
    try:
        header, cells, lines = _read(path, set(map(fold, expect)), encoding, notes)
    except (*_DAMAGE, CalamineError) as error:
        raise InputError(f"{path} is cut off, or no table: {error}. Save it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    kept = np.zeros(len(lines), bool)
    for column in cells:
        kept |= column.filled()
    for row in _totals(cells, np.flatnonzero(kept)):
        kept[row] = False
        notes.append(f"Left out line {lines[row]} of {path}, which sums up the rows above.")
    if header.last_line:
        for row in _subheads(cells, np.flatnonzero(kept)):
            kept[row] = False
            notes.append(f"Left out line {lines[row]} of {path}, which has units or captions.")
    if not kept.any():
        raise InputError(f"{path} has a header and no rows.")
    cells = cells if kept.all() else [column.filter(kept) for column in cells]
    named = _name_columns(path, header.cells, cells, notes)
    for note in notes:
        _LOG.log(logging.WARNING if _ADVICE in note else logging.INFO, "%s", note)
    return Table(path, named, lines[kept], notes, header.delimiter)


def _read(
    path: files.PathLike, expect: set[str], encoding: str | None, notes: list[str]
) -> tuple[_Row, list[Column], np.ndarray]:
    """The header, the columns, and the line on which each row starts."""
    require_within(path, (file := files.as_path(path)).stat().length, "bytes as a table")
    if (data := file.read_bytes()).startswith(b"\x1f\x8b"):
        # The size that a gzip file states can be wrong, so count before anything is kept.
        size = gzip.GzipFile(fileobj=io.BytesIO(data)).seek(LIMITS["bytes as a table"][0] + 1)
        require_within(path, size, "bytes as a table")
        data = gzip.decompress(data)
    if (columns := typed_files.read_columns(path, data, encoding, notes)) is not None:
        count = max((len(column.values) for column in columns.values()), default=0)
        return _Row("", 0, 0, list(columns)), list(columns.values()), np.arange(count) + 1
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _read_sheet(path, typed_files.read_sheet(path, data, expect, notes), expect, notes)
    data = decode(path, data, encoding, notes).encode()
    header = _find_header(path, data, expect, notes)
    cells, lines = _read_rows(path, data, header)
    del data
    for place, column in enumerate(cells):
        cells[place] = pc.utf8_trim_whitespace(column)
    return header, list(map(Column, cells)), lines


def _read_sheet(
    path: object, sheet: np.ndarray, expect: set[str], notes: list[str]
) -> tuple[_Row, list[Column], np.ndarray]:
    head = ([str(cell).strip() for cell in row] for row in sheet[:100])
    if not (rows := [_Row("", n, n + 1, cells) for n, cells in enumerate(head) if any(cells)]):
        raise InputError(f"{path} is empty, or has no header in its first 100 lines.")
    if (header := _best_header(rows, " " * 100, expect)[1]) != rows[0]:
        notes.append(f"Took line {header.last_line} of {path} as the header, under a title.")
    below = sheet[header.last_line :]
    return (
        header,
        list(map(typed_files.sheet_column, below.T)),
        np.arange(header.last_line, len(sheet)) + 1,
    )


def decode(path: object, data: bytes, encoding: str | None, notes: list[str]) -> str:
    """A file's text. A note names its encoding, unless that is UTF-8 or was given."""
    found = UnicodeDammit(data, user_encodings=[encoding or "utf-8", "windows-1252"])
    text, taken = found.unicode_markup or "", found.original_encoding
    expected = taken in (found.find_codec(encoding or "utf-8"), "utf-8")
    if "\0" in text or (encoding and not expected and not found.detector.sniffed_encoding):
        raise InputError(f"{path} is not text in {encoding or 'UTF-8'}, or has NULs. {_ADVICE}")
    if not expected:
        notes.append(f"Read {path} as {taken}. {_ADVICE}")
    return text


def _lines(path: object, data: bytes) -> Iterator[str]:
    stream = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
    while line := stream.readline(LIMITS["characters in a line"][0] + 1):
        require_within(path, len(line), "characters in a line")
        yield line


def _find_header(path: object, data: bytes, expect: set[str], notes: list[str]) -> _Row:
    """Tries each delimiter on the first lines, and takes the one whose header fits best."""
    head = list(itertools.islice(_lines(path, data), 100))
    ranked: list[tuple[tuple[int, ...], _Row]] = []
    for delimiter in ",;\t| ":
        reader, rows, above = csv.reader(head, delimiter=delimiter, skipinitialspace=True), [], 0
        with contextlib.suppress(csv.Error):
            for row in reader:
                require_within(path, len(row), "columns")
                if any(cells := [cell.strip() for cell in row]):
                    rows.append(_Row(delimiter, above, reader.line_num, cells))
                above = reader.line_num
        if rows:
            rank, header = _best_header(rows, head, expect)
            # Spaces and bars are common within cells, so they need more to speak for them.
            matches, several, *_ = max((other for other, _ in ranked), default=(0, 0))
            better = rank[0] > matches or (head[header.lines_above][0] == '"' and not several)
            if delimiter in ",;\t" or (all(rank[1:3]) and better):
                ranked.append((rank, header))
    if not ranked or not "".join(head).strip(",;\t \r\n"):
        raise InputError(f"{path} is empty, or has no header in its first 100 lines.")
    header = max(ranked, key=lambda candidate: candidate[0])[1]
    if "".join(head[: header.lines_above]).strip(",;\t \r\n"):
        notes.append(f"Took line {header.lines_above + 1} of {path} as the header, under a title.")
    return header


def _best_header(
    rows: Sequence[_Row], head: Sequence[str], expect: set[str]
) -> tuple[tuple[int, ...], _Row]:
    """The header among ``rows``, and a rank by which to compare it with another delimiter's."""

    def filled(row: _Row) -> int:
        return sum(map(bool, row.cells))

    def words(row: _Row) -> int:
        return sum(c in ("e", "E") or not re.fullmatch(r"[-+\d.,;\seE]*", c) for c in row.cells)

    def matches(row: _Row) -> int:
        return len(expect.intersection(map(fold, row.cells)))

    # The lower half is clear of any title. A title is shorter than the rows below, or padded.
    usual = statistics.mode(map(filled, rows[len(rows) // 2 :]))
    wide = [row for row in rows if filled(row) > usual / 2]
    if not matches(header := max([*wide, *rows], key=matches)):
        # A caption stands above a longer row of nothing but words.
        pairs = itertools.pairwise(wide)
        header = next((a for a, b in pairs if not filled(a) + 1 < filled(b) == words(b)), wide[0])
    below = [row for row in rows if row.lines_above > header.lines_above]
    extra = [len(row.cells) - len(header.cells) for row in below]
    # R's row names have no header. It quotes them and the header, or else they count from 1.
    quoted = all(head[row.lines_above][0] == '"' for row in (header, *below))
    counted = header.delimiter != "," and all(r.cells[0] == str(n) for n, r in enumerate(below, 1))
    if (quoted or counted) and set(extra) == {1} and any(row.cells[-1] for row in below):
        header, extra = header._replace(cells=["", *header.cells]), [0]
    agree = 2 * extra.count(0) > len(extra)
    return (matches(header), words(header) > 1, agree, words(header)), header


def _read_rows(path: object, data: bytes, header: _Row) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    """The columns, and the line on which each row starts."""

    def parse(text: bytes, skip: int) -> list[pa.ChunkedArray]:
        names, block = list(map(str, range(len(header.cells)))), LIMITS["characters in a line"][0]
        return pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(block_size=block, skip_rows=skip, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).columns

    first, last = header.last_line, data.count(b"\n") + (not data.endswith(b"\n"))
    require_within(path, data.count(header.delimiter.encode()) + last, "cells")
    # pyarrow counts no lines and passes over stray quotation marks, so some files are tidied first.
    plain = rf'^(("([^"\n]|"")*"|[^"{header.delimiter}\n]*)([{header.delimiter}\n]|\r\n|$))*$'
    with contextlib.suppress(pa.ArrowInvalid):
        sound = pc.match_substring_regex(pa.scalar(data, pa.large_binary()), plain).as_py()
        if sound and len((cells := parse(data, first))[0]) == last - first:
            return cells, np.arange(first, last) + 1
    tidy, lines = _tidy(path, data, header)
    return parse(tidy + b"\n", 0), np.array(lines, int)


def _tidy(path: object, data: bytes, header: _Row) -> tuple[bytes, list[int]]:
    """The rows that hold any text, each as wide as the header, and their first lines."""
    source = itertools.islice(_lines(path, data), header.last_line, None)
    reader = csv.reader(source, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    tidy = io.TextIOWrapper(buffer := io.BytesIO(), "utf-8", newline="", write_through=True)
    writer, lines, line = csv.writer(tidy, delimiter=header.delimiter), [], header.last_line + 1
    width, named = len(header.cells), max(i for i, name in enumerate(header.cells, 1) if name)
    try:
        for row in reader:
            if any(map(str.strip, row)):
                if len(row) < named or any(map(str.strip, row[width:])):
                    fix = f"Put quotation marks around a cell that holds {header.delimiter!r}."
                    if len(row) < named:
                        fix = f"It ends before column '{header.cells[len(row)]}'. Complete it."
                    counts = f"has {len(row)} cells, but the header has {width}"
                    raise InputError(f"The row on line {line} of {path} {counts}. {fix}")
                writer.writerow(row[:width] + [""] * (width - len(row)))
                lines.append(line)
            line = header.last_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Cannot read the row that starts on line {line} of {path}: {error}. "
            "Look for a quotation mark that is not closed, or text after one that is."
        ) from error
    return buffer.getvalue(), lines


def _texts(cells: Sequence[Column], row: int) -> list[tuple[Column, str]]:
    """The cells of a row that hold anything, each with its column."""
    return [(column, text) for column in cells if (text := column.cells(row)[0])]


def _totals(cells: Sequence[Column], rows: np.ndarray) -> Iterator[int]:
    """The last rows, while each is the only one called Total or the like, and has no other word."""
    for row in map(int, rows[:0:-1]):
        (column, name), *rest = _texts(cells, row)
        is_total = _TOTAL.fullmatch(fold(name)) and column.text.index(name).as_py() == row
        if not is_total or any(re.search(r"[^\W\deE]", text) for _, text in rest):
            return
        yield row


def _subheads(cells: Sequence[Column], rows: np.ndarray) -> Iterator[int]:
    """The first rows, while each has units, captions or dashes, and nothing that a record has."""
    for row in map(int, rows[:-1][:2]):
        texts = _texts(cells, row)
        if any(re.fullmatch(_FIGURES, text) for _, text in texts):
            return
        above_numbers = []
        for column, text in texts:
            if not is_blank(text):
                if text in (others := [each for each in column.cells(row + 1, 100) if each]):
                    return
                figures = sum(bool(re.fullmatch(_FIGURES, each)) for each in others)
                above_numbers.append(2 * figures > len(others))
        # An id beside one odd cell is a record.
        has_units = above_numbers == [True] or sum(above_numbers) > 1
        if not has_units and any(text.strip("-\N{EN DASH}\N{EM DASH}") for _, text in texts):
            return
        yield row


def _name_columns(
    path: object, header: Sequence[str], cells: Sequence[Column], notes: list[str]
) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    places: dict[str, int] = {}
    for place, (name, column) in enumerate(zip(header, cells, strict=True), 1):
        unnamed = not name or re.fullmatch(r"unnamed: \d+(\.\d+)?", fold(name))
        if unnamed and not column.filled().any():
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
