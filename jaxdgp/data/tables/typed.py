"""A column with the type that its file or data frame declares."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxdgp.errors import InputError

# What a type may say of a column, beside that it holds numbers.
CATEGORIES, TIMES, LISTS = "categories", "times", "lists"
# Between the items of a list, as text.
LIST_MARK = ";"


class Column:
    """Text or numbers.

    Attributes:
      values: text with ``""`` for a blank, or numbers with null or NaN.
      declared: `CATEGORIES`, `TIMES`, `LISTS` or nothing.
    """

    def __init__(
        self, values: pa.ChunkedArray, declared: str = "", text: pa.ChunkedArray | None = None
    ) -> None:
        self.values, self.declared, self._text = values, declared, text
        self.has_numbers = not pa.types.is_string(values.type)

    @functools.cached_property
    def text(self) -> pa.ChunkedArray:
        """Numbers by their labels, or as people type them: 2.0 as 2."""
        if self._text is not None or not self.has_numbers:
            return self.values if self._text is None else self._text
        numbers, text = self.values.to_numpy(), self.values.cast(pa.string())
        if numbers.dtype.kind == "f":
            whole = (np.abs(numbers) < 2**53) & (np.rint(numbers) == numbers)
            integers = pa.array(np.where(whole, numbers, 0).astype(np.int64))
            text = pc.if_else(whole, integers.cast(pa.string()), text)
        return pc.if_else(self.filled(), text, "")

    def filled(self) -> np.ndarray:
        if self.has_numbers:
            return ~pc.is_null(self.values, nan_is_null=True).to_numpy()
        return pc.not_equal(self.values, "").to_numpy()

    def filter(self, kept: np.ndarray) -> "Column":
        text = None if self._text is None else self._text.filter(kept)
        return Column(self.values.filter(kept), self.declared, text)

    def cells(self, start: int, count: int = 1) -> list[str]:
        """The text of a few rows, without spelling all the others."""
        values = self.values if self._text is None else self._text
        return Column(values[start : start + count]).text.to_pylist()


def frame_columns(frame: Any) -> dict[str, Any]:
    """The columns of a data frame of pandas, or of any that speaks Arrow, as polars does."""
    if isinstance(frame, pd.DataFrame):
        pairs = [(str(name), column) for name, column in frame.items()]
    else:
        table = pa.table(frame)
        pairs = list(zip(table.column_names, table.columns, strict=True))
    if len(columns := dict(pairs)) < len(pairs):
        twice = next(name for name, column in pairs if columns[name] is not column)
        raise InputError(f"The data frame has two columns called '{twice}'. Rename one.")
    return columns


def as_column(values: Any) -> Column:
    """Of an array, a series, a list or a single value."""
    if isinstance(values, Column):
        return values
    if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        return Column(as_column(np.asarray(values, object)).text, CATEGORIES)
    if not isinstance(values, pd.Series | np.ndarray):
        if hasattr(values, "__arrow_c_stream__"):
            whole = pa.chunked_array(values)
            return _of_arrow(whole) or _spelt(whole.to_pylist())
        is_several = isinstance(values, list | tuple)
        values = pd.Series(values, dtype=object) if is_several else np.asarray(values, object)
    values = values.reshape(-1) if isinstance(values, np.ndarray) else values
    if values.dtype.kind in "bTS":
        return _spelt(values.tolist())
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):  # Cells of several types.
        return _spelt(values)
    if pa.types.is_timestamp(array.type):
        array = array.cast(pa.timestamp("s", array.type.tz), safe=False)
    whole = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    return _of_arrow(whole) or _spelt(values)


def labelled(column: Column, labels: Mapping[Any, str]) -> Column:
    """With a statistics package's value labels. If all values have one, they are categories."""
    keys = as_column(np.array(list(labels), object)).text
    names = pa.array([name.strip() for name in labels.values()])
    found = names.take(pc.index_in(column.text, keys))
    declared = CATEGORIES if found.is_valid().to_numpy()[column.filled()].all() else ""
    text = pc.coalesce(found, column.text)
    return Column(column.values if column.has_numbers else text, declared, text)


def is_list_of_text(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return is_list and str(kind.value_type) in ("string", "large_string", "string_view")


def _of_arrow(values: pa.ChunkedArray) -> Column | None:
    """None for a type that Arrow cannot spell."""
    kind, types = values.type, pa.types
    if types.is_dictionary(kind):
        coded = values.unify_dictionaries().combine_chunks()
        levels = as_column(pa.chunked_array([coded.dictionary])).text
        return Column(levels.take(coded.indices).fill_null(""), CATEGORIES)
    if types.is_integer(kind) or types.is_floating(kind):
        return Column(values.cast(pa.float32()) if types.is_float16(kind) else values)
    if types.is_duration(kind):
        text = _spelt(values.to_pandas()).text
        return Column(values.cast(pa.int64()), TIMES, text)
    if is_list_of_text(kind):
        lists = (filter(None, each or ()) for each in values.to_pylist())
        return Column(_spelt(map(LIST_MARK.join, lists)).text, LISTS)
    if isinstance(kind, pa.BaseExtensionType):
        return None
    try:
        return Column(pc.utf8_trim_whitespace(values.cast(pa.string()).fill_null("")))
    except pa.ArrowException:
        return None


def _spelt(values: Any) -> Column:
    def text(value: object) -> str:
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        if pd.isna(value) is True:
            return ""
        return str(value).removesuffix(".0" if isinstance(value, float | np.floating) else "")

    cells = [text(value).strip().encode(errors="replace") for value in values]
    return Column(pa.chunked_array([cells], pa.string()))
