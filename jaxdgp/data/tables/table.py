"""A user's table: cells as they were typed or declared, read as numbers or flags on request."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxdgp.data.tables.typed import Column, as_column
from jaxdgp.errors import InputError, unknown

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "NULL", "<NA>", "?")
# Blanks as SAS, Stata, SPSS, Excel, SQL, Python and people write them among numbers.
_PLACEHOLDER = r"\.+|\.[a-z]|\p{Pd}+|none|null|nan|n[./]?[ad]\.?|missing|unknown|\\n|#[a-z/0]+[!?]"
_UNIT = re.compile(r"(?:^|(?<=^[+\-\N{MINUS SIGN}]))[$€£¥₹₽₩]\s?|\s?[%$€£¥₹₽₩]$")
_GAPS = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
_OTHER = {".": ",", ",": "."}
# A number by its decimal mark. The other mark, or a gap, may stand between thousands.
_NUMBER = {
    mark: re.compile(
        rf"[+\-\N{{MINUS SIGN}}]?(?:(?:[1-9]\d{{0,2}}(?:[{other}{_GAPS}]\d{{3}})+|\d+)"
        rf"(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    )
    for mark, other in _OTHER.items()
}
_TO_PLAIN = {m: str.maketrans(m + "\N{MINUS SIGN}", ".-", _OTHER[m] + _GAPS) for m in _OTHER}


def fold(name: str) -> str:
    """A column's name as it is compared: in any letter case, and with any stray spaces."""
    return " ".join(name.split()).casefold()


class Table:
    """Named columns, of anything that `as_column` takes.

    Attributes:
      path: the file, or what to call the table in a message.
      columns: the names, as spelt.
      lines: the line of the file on which each row starts. Rows count from 1 without a file.
      notes: what the reader left out or had to choose.
    """

    _release = pa.default_memory_pool().release_unused

    def __init__(
        self,
        path: object,
        cells: Mapping[str, Any],
        lines: np.ndarray | None = None,
        notes: Sequence[str] = (),
        delimiter: str = "",
    ) -> None:
        self.path, self.columns, self.notes = str(path), tuple(cells), list(notes)
        self._cells = {name: as_column(column) for name, column in cells.items()}
        self._by_fold, self._delimiter = {fold(name): name for name in cells}, delimiter
        count = max((len(column.values) for column in self._cells.values()), default=0)
        self.lines = np.arange(1, count + 1) if lines is None else lines

    def __len__(self) -> int:
        return len(self.lines)

    def __del__(self) -> None:
        # Arrow would keep the memory of a million rows, of no use to what follows.
        vars(self).clear()
        self._release()

    def find(self, name: str) -> str | None:
        """The column of that name, as the table spells it."""
        return name if name in self._cells else self._by_fold.get(fold(name))

    def column(self, name: str) -> str:
        """As `find`, but a missing column is an error."""
        if (found := self.find(name)) is None:
            raise InputError(f"{self.path}: {unknown('column', name, self.columns)}")
        return found

    def typed(self, name: str) -> Column:
        """The column with its declared type."""
        return self._cells[self.column(name)]

    def where(self, row: int | np.integer, column: str | None = None) -> str:
        """Names a row, or a cell, for a message."""
        cell = "" if column is None else f", column '{self.find(column) or column}'"
        return f"{'line' if self._delimiter else 'row'} {self.lines[row]}{cell} of {self.path}"

    def distinct(self, name: str) -> tuple[list[str], np.ndarray]:
        """The different cells in the order of their first rows, and each row's place among them."""
        coded = self.typed(name).text.dictionary_encode().combine_chunks()
        return coded.dictionary.to_pylist(), coded.indices.to_numpy()

    def text(self, name: str) -> np.ndarray:
        """The cells as typed. NumPy pads all to the longest, so an outsized one ends in a hash."""
        cells, codes = self.distinct(name)
        room = max(2**26, 32 * self.typed(name).text.nbytes)
        if 4 * len(self) * max(map(len, cells), default=0) > room:
            cells = [
                c if len(c) < 256 else c[:40] + hashlib.sha1(c.encode()).hexdigest() for c in cells
            ]
        return np.array(cells, str)[codes]

    def missing(self, name: str) -> np.ndarray:
        """Which cells are blank, or say so: ``NA``, ``NaN``, ``null``, ``?``."""
        if (column := self.typed(name)).has_numbers:
            return ~column.filled()
        return pc.is_in(column.text, pa.array(MISSING)).to_numpy()

    def blank_numbers(self, name: str) -> np.ndarray:
        """As `missing`, and what stands for a blank only among numbers: ``.``, ``-``, ``None``."""
        if self.typed(name).has_numbers:
            return self.missing(name)
        return self.missing(name) | self.matches(name, _PLACEHOLDER)

    def looks_numeric(self, name: str, units: bool = False) -> np.ndarray:
        """Which cells are a number. With ``units``, it may have a per cent or currency sign."""
        if self.typed(name).has_numbers:
            return ~self.missing(name)
        cells, codes = self.distinct(name)
        return np.array([bool(_marks(_bare(c) if units else c)) for c in cells], bool)[codes]

    def is_numeric(self, name: str) -> bool:
        """Whether the column holds a number, and nothing but numbers and missing cells."""
        numeric = self.looks_numeric(name)
        return bool(numeric.any() and (numeric | self.missing(name)).all())

    def numbers(self, name: str, blanks: bool | np.ndarray = False) -> np.ndarray:
        """The column as finite float64 numbers. NaN is for ``blanks``: any, or the rows marked."""
        present = ~(self.blank_numbers(name) if blanks is True else np.full(len(self), blanks))
        if (column := self.typed(name)).has_numbers:
            values = np.where(present, column.values.to_numpy().astype(float), np.nan)
            if np.isfinite(values[present]).all():
                return values
        cells, values = column.text.filter(present), np.full(len(self), np.nan)
        if self._usual == {"."} or not pc.any(pc.match_substring(cells, ".")).as_py():
            with contextlib.suppress(pa.ArrowInvalid):
                plain = pc.replace_substring(cells, ",", ".") if self._usual == {","} else cells
                values[present] = plain.cast(pa.float64())
        if not np.isfinite(values[present]).all():
            values[present] = self._spelt_numbers(name, cells)
        return values

    def flags(self, name: str) -> np.ndarray:
        """The column as booleans, from 1/0, true/false or yes/no."""
        yes = self.matches(name, r"1([.,]0*)?(e[+-]?0+)?|true|yes|t|y")
        for row in np.flatnonzero(
            ~yes & ~self.matches(name, r"0([.,]0*)?(e[+-]?0+)?|false|no|f|n")
        ):
            place, cell = self.where(row, name), shown(str(self.text(name)[row]))
            raise InputError(f"Expected 1/0, true/false or yes/no on {place}, but found {cell}.")
        return yes

    def matches(self, name: str, pattern: str) -> np.ndarray:
        """Which cells are, in any letter case, just what a regular expression describes."""
        coded = self.typed(name).text.dictionary_encode().combine_chunks()
        found = pc.match_substring_regex(coded.dictionary, f"(?i)^({pattern})$")
        return found.take(coded.indices).to_numpy(zero_copy_only=False)

    @functools.cached_property
    def _usual(self) -> set[str]:
        """The decimal marks of cells that can be read in only one way, among the first rows."""
        rows = max(50_000 // len(self.columns), 1)
        texts = (column.text for column in self._cells.values() if not column.has_numbers)
        cells = {cell for text in texts for cell in text[:rows].to_pylist()}
        return {marks for marks in map(_marks, cells) if len(marks) == 1}

    def _spelt_numbers(self, name: str, cells: pa.ChunkedArray) -> np.ndarray:
        """Numbers with separators or units. One that could be read in two ways is refused."""

        def refuse(cell: str, why: str = "A finite number is needed there.") -> InputError:
            row = self.typed(name).text.index(cell).as_py()
            return InputError(f"Found {shown(cell)} on {self.where(row, name)}. {why}")

        coded = cells.dictionary_encode().combine_chunks()
        marks = {cell: _marks(_bare(cell)) for cell in coded.dictionary.to_pylist()}
        settled = {mark: cell for cell, mark in reversed(marks.items()) if len(mark) < 2}
        if "" in settled:
            raise refuse(settled[""])
        units = {"".join(_UNIT.findall(c)).strip(): c for c in reversed(marks) if c.strip("0.,")}
        units = {unit: cell for unit, cell in units.items() if unit or "%" in units}
        for kinds, kind in ((settled, "decimal mark"), (units, "unit")):
            if len(kinds) > 1:
                first, other, *_ = sorted(kinds.values(), key=list(marks).index)
                raise refuse(other, f"The column also holds {shown(first)}. Use one {kind}.")
        doubtful = {mark: cell for cell in reversed(marks) for mark in ".," if mark in cell}
        if not (mark := "".join(settled) or self._guess_mark(set(doubtful), "".join(units))):
            why = "Its mark could start the decimals or separate thousands."
            raise refuse(min(doubtful.values()), f"{why} Save it with a decimal point alone.")
        values = np.array([float(_bare(cell).translate(_TO_PLAIN[mark])) for cell in marks])
        if not np.isfinite(values).all():
            raise refuse(list(marks)[np.isfinite(values).argmin()])
        return (values / 100 if "%" in units else values)[coded.indices.to_numpy()]

    def _guess_mark(self, used: set[str], unit: str) -> str:
        """The decimal mark of a column in which every mark is like that of 1,234 or 1.234."""
        if len(used) != 1:
            return "" if used else "."
        if unit:
            # A percentage seldom reaches the thousands, and money seldom has three decimals.
            mark = min(used)
            return mark if unit == "%" or mark + unit in (".$", ".£") else _OTHER[mark]
        plain = "," not in self._usual and self._delimiter != ";"
        return min(used) if used == self._usual or (used == {"."} and plain) else ""


def is_blank(cell: str) -> bool:
    """Whether a cell would be blank among numbers."""
    return cell in MISSING or pc.match_substring_regex(cell, f"(?i)^({_PLACEHOLDER})$").as_py()


def shown(cell: str) -> str:
    """A cell as a message quotes it."""
    return repr(cell if len(cell) <= 40 else cell[:40] + "...") if cell else "a blank"


def _marks(cell: str) -> str:
    """The decimal marks under which the cell is a number."""
    return "".join(mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell))


def _bare(cell: str) -> str:
    return _UNIT.sub("", cell, count=1)
