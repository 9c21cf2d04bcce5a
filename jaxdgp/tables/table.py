"""A user's table: cells as they were typed, read as numbers or flags on request."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from jaxdgp.errors import InputError, unknown

TEXT = np.dtypes.StringDType()

_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "NULL", "<NA>", "?")
_YES, _NO = (
    ("1", "1.0", "1,0", "true", "yes", "t", "y"),
    ("0", "0.0", "0,0", "false", "no", "f", "n"),
)
_MOST_TEXT_BYTES = 2**32
_SAMPLED_CELLS = 50_000

_EXPONENT = r"(?:[eE][+-]?\d+)?"
_GAPS = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
_OTHER_MARK = {".": ",", ",": "."}
# A number by its decimal mark. The other mark, or a gap, may stand between thousands.
_NUMBER = {
    mark: re.compile(
        rf"[+\-\N{{MINUS SIGN}}]?"
        rf"(?:(?:[1-9]\d{{0,2}}(?:[{other}{_GAPS}]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        + _EXPONENT,
        re.ASCII,
    )
    for mark, other in _OTHER_MARK.items()
}
_TO_PLAIN = {
    mark: str.maketrans(mark + "\N{MINUS SIGN}", ".-", other + _GAPS)
    for mark, other in _OTHER_MARK.items()
}


def fold(name: str) -> str:
    """A column's name as it is compared: in any letter case, and with any stray spaces."""
    return " ".join(name.split()).casefold()


class Table:
    """Named columns of text.

    Attributes:
      path: the file, or what to call the table in a message.
      columns: the names, as spelt.
      lines: the line of the file on which each row starts. Rows count from 1 without a file.
      notes: what the reader left out.
    """

    def __init__(
        self,
        path: object,
        cells: Mapping[str, np.ndarray],
        lines: np.ndarray | None = None,
        notes: Sequence[str] = (),
        delimiter: str = ",",
    ) -> None:
        self.path = str(path)
        self._cells = {
            name: column if column.dtype == TEXT else np.strings.strip(column.astype(TEXT))
            for name, column in cells.items()
        }
        self.columns = tuple(cells)
        self._by_fold = {fold(name): name for name in cells}
        self._place = "row" if lines is None else "line"
        count = len(next(iter(cells.values()), ()))
        self.lines = np.arange(1, count + 1) if lines is None else lines
        self.notes = list(notes)
        self._delimiter = delimiter

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, name: str) -> str | None:
        """The column of that name, as the table spells it."""
        return name if name in self._cells else self._by_fold.get(fold(name))

    def column(self, name: str) -> str:
        """As `find`, but a missing column is an error."""
        found = self.find(name)
        if found is None:
            raise InputError(f"{self.path}: {unknown('column', name, self.columns)}")
        return found

    def where(self, row: int, column: str | None = None) -> str:
        """Names a row, or a cell, for a message."""
        cell = "" if column is None else f", column '{self.find(column) or column}'"
        return f"{self._place} {self.lines[row]}{cell} of {self.path}"

    def text(self, name: str) -> np.ndarray:
        """The cells as typed, without the spaces around them."""
        cells = self._cells[self.column(name)]
        lengths = np.strings.str_len(cells)
        width = int(lengths.max(initial=1))
        if 4 * width * len(cells) > _MOST_TEXT_BYTES:
            raise InputError(
                f"The text on {self.where(int(lengths.argmax()), name)} has {width:,} characters, "
                "too many for a table of this length. Shorten it."
            )
        return cells.astype(f"U{width}")

    def missing(self, name: str) -> np.ndarray:
        """Which cells are blank, or say so: ``NA``, ``NaN``, ``null``, ``?``."""
        return _among(self._cells[self.column(name)], _MISSING)

    def looks_numeric(self, name: str) -> np.ndarray:
        """Which cells are a number, with either decimal mark."""
        cells = self._cells[self.column(name)].tolist()
        numeric = {cell for cell in set(cells) if _marks(cell)}
        return np.array([cell in numeric for cell in cells], bool)

    def is_numeric(self, name: str) -> bool:
        """Whether the column holds a number, and nothing but numbers and missing cells."""
        cells = self._cells[self.column(name)][~self.missing(name)]
        return len(cells) > 0 and all(map(_marks, set(cells.tolist())))

    def numbers(self, name: str, blanks: bool = False) -> np.ndarray:
        """The column as finite float64 numbers. With ``blanks``, a missing cell is NaN."""
        cells = self._cells[self.column(name)]
        present = ~self.missing(name) if blanks else np.ones(len(cells), bool)
        found = self._quickly(cells if present.all() else cells[present])
        if found is None or not np.isfinite(found).all():
            found = self._carefully(name, np.flatnonzero(present))
        values = np.full(len(cells), np.nan)
        values[present] = found
        return values

    def flags(self, name: str) -> np.ndarray:
        """The column as booleans, from 1/0, true/false or yes/no."""
        cells = self._cells[self.column(name)]
        yes, no = _among(cells, _YES[:1]), _among(cells, _NO[:1])
        if not (yes | no).all():
            lower = np.strings.lower(cells)
            yes, no = _among(lower, _YES), _among(lower, _NO)
        for row in np.flatnonzero(~(yes | no)).tolist():
            if not re.fullmatch(r"[01](?:[.,]0*)?(?:[eE][+-]?0+)?", cells[row]):
                raise InputError(
                    f"Expected 1/0, true/false or yes/no on {self.where(row, name)}, "
                    f"but found {_shown(cells[row])}."
                )
            yes[row] = cells[row].startswith("1")
        return yes

    @functools.cached_property
    def _decimal_marks(self) -> set[str]:
        """The decimal marks of cells that can be read in only one way, among the first rows."""
        rows = max(_SAMPLED_CELLS // len(self.columns), 1)
        return _settled(cell for column in self._cells.values() for cell in column[:rows].tolist())

    def _quickly(self, cells: np.ndarray) -> np.ndarray | None:
        """Converts a column that keeps to the table's one decimal mark, and has nothing else."""
        # Python reads 1_000 as a number, which no table means.
        if (np.strings.find(cells, "_") >= 0).any():
            return None
        if self._decimal_marks != {"."}:
            if (np.strings.find(cells, ".") >= 0).any():
                return None
            if self._decimal_marks == {","}:
                cells = np.strings.replace(cells, ",", ".")
        try:
            with np.errstate(over="ignore"):
                return cells.astype(np.float64)
        except ValueError:
            return None

    def _carefully(self, name: str, rows: np.ndarray) -> np.ndarray:
        cells = self._cells[self.column(name)][rows].tolist()

        def refuse(cell: str, why: str) -> InputError:
            place = self.where(rows[cells.index(cell)], name)
            return InputError(f"Found {_shown(cell)} on {place}. {why}")

        readings = {cell: _marks(cell) for cell in dict.fromkeys(cells)}
        for cell, marks in readings.items():
            if not marks:
                raise refuse(cell, "A finite number is needed there.")
        settled = {marks for marks in readings.values() if len(marks) == 1}
        doubtful = [
            cell for cell, marks in readings.items() if len(marks) == 2 and set(cell) & set(".,")
        ]
        if len(settled) > 1:
            first = {marks: cell for cell, marks in reversed(readings.items())}
            rarer = min(settled, key=list(readings.values()).count)
            raise refuse(
                first[rarer],
                f"The column also holds {_shown(first[_OTHER_MARK[rarer]])}. "
                "Use one decimal mark throughout.",
            )
        mark = settled.pop() if settled else self._mark_for(doubtful)
        if mark is None:
            raise refuse(
                doubtful[0],
                "Its mark could start the decimals or separate thousands. "
                "Save the numbers with a decimal point and no thousands separator.",
            )
        values = np.array([float(cell.translate(_TO_PLAIN[mark])) for cell in cells])
        if not np.isfinite(values).all():
            raise refuse(cells[np.isfinite(values).argmin()], "A finite number is needed there.")
        return values

    def _mark_for(self, doubtful: Sequence[str]) -> str | None:
        """The decimal mark of a column in which every mark is like that of 1,234 or 1.234."""
        used = {mark for cell in doubtful for mark in ".," if mark in cell}
        if not used or used == self._decimal_marks == {"."}:
            return "."
        if used == self._decimal_marks == {","}:
            return ","
        if used == {"."} and not self._decimal_marks and self._delimiter != ";":
            return "."
        return None


def _marks(cell: str) -> str:
    """The decimal marks under which the cell is a number."""
    return "".join(mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell))


def _settled(cells: Iterable[str]) -> set[str]:
    return {marks for marks in map(_marks, set(cells)) if len(marks) == 1}


def _among(cells: np.ndarray, words: Sequence[str]) -> np.ndarray:
    return functools.reduce(np.logical_or, (cells == word for word in words))


def _shown(cell: str) -> str:
    if not cell:
        return "a blank"
    return repr(cell if len(cell) <= 40 else cell[:40] + "...")
