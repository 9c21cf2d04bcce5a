"""Files that declare their cells' types: Parquet, Stata, SPSS, SAS and workbooks."""

import io
import re
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from jaxdgp.data.tables.limits import require_within
from jaxdgp.data.tables.table import fold
from jaxdgp.data.tables.typed import CATEGORIES, Column, as_column, is_list_of_text, labelled
from jaxdgp.errors import InputError, import_extra
from jaxdgp.storage import files

# How each file starts, what it is called, and pyreadstat's function for it.
_PACKAGES = (
    (rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01", "Stata", "read_dta"),
    (rb"\$FL[23]", "SPSS", "read_sav"),
    (rb"\x00{12}\xc2\xea\x81\x60", "SAS", "read_sas7bdat"),
    (rb"HEADER RECORD\*{7}LIB", "SAS", "read_xport"),
)


def read_columns(
    path: object, data: bytes, encoding: str | None, notes: list[str]
) -> dict[str, Column] | None:
    """None unless the file is Parquet's or a statistics package's."""
    if data.startswith(b"PAR1\x15"):
        return _read_parquet(path, data, notes)
    for start, package, reader in _PACKAGES:
        if re.match(start, data):
            return _read_package(path, data, encoding, package, reader)
    return None


def _read_parquet(path: object, data: bytes, notes: list[str]) -> dict[str, Column]:
    parquet = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
    require_within(path, parquet.metadata.num_rows * parquet.metadata.num_columns, "cells")
    schema, columns = parquet.schema_arrow, {}
    # Parquet itself keeps only the categories of text.
    described = (schema.pandas_metadata or {}).get("columns", ())
    coded = {each["field_name"] for each in described if each["pandas_type"] == "categorical"}
    for field in schema:
        if pa.types.is_nested(field.type) and not is_list_of_text(field.type):
            notes.append(f"Left out '{field.name}' of {path}, whose cells hold lists.")
        elif field.name != "__index_level_0__":
            values = parquet.read([field.name])[0]
            if pa.types.is_float32(field.type):  # It is the 1.1 that was typed, not 1.10000002.
                values = values.cast(pa.string()).cast(pa.float64())
            column = as_column(values)
            is_coded = field.name in coded
            columns[field.name.strip()] = Column(column.text, CATEGORIES) if is_coded else column
    return columns


def _read_package(
    path: object, data: bytes, encoding: str | None, package: str, reader: str
) -> dict[str, Column]:
    """The library gives the values that the file declares as missing as blanks."""
    library = import_extra("pyreadstat", "stats", f"Reading the {package} file {path}")
    read = getattr(library, reader)
    try:
        about = read(io.BytesIO(data), metadataonly=True, encoding=encoding)[1]
        require_within(path, (about.number_rows or 0) * about.number_columns, "cells")
        frame, about = read(io.BytesIO(data), encoding=encoding)
        formats = about.value_labels
        # SAS keeps its value labels in a file of their own.
        beside = files.as_path(str(path)).with_name("formats.sas7bcat")
        if reader == "read_sas7bdat" and (catalog := files.read_if_there(beside)):
            formats = library.read_sas7bcat(io.BytesIO(catalog), encoding=encoding)[1].value_labels
    except (library.ReadstatError, library.PyreadstatError, UnicodeError, OverflowError) as error:
        raise InputError(
            f"Cannot read the {package} file {path}: {error}. Save it again; or, if its text is "
            "at fault, name its encoding with --encoding or, to train, data.encoding."
        ) from error
    columns = {name: as_column(values) for name, values in frame.items()}
    for name, own in about.variable_to_label.items():
        if name in columns and (labels := formats.get(own)):
            columns[name] = labelled(columns[name], labels)
    return columns


def read_sheet(path: object, data: bytes, expect: set[str], notes: list[str]) -> np.ndarray:
    """The cells of a workbook's first sheet with the most of the ``expect``-ed names."""
    entries = zipfile.ZipFile(io.BytesIO(data)).infolist() if data[:2] == b"PK" else []
    require_within(path, sum(entry.file_size for entry in entries), "bytes as a table")
    book = pd.read_excel(
        io.BytesIO(data), None, header=None, dtype=object, engine="calamine", na_filter=False
    )
    sheets = {name: sheet.to_numpy() for name, sheet in book.items() if sheet.size}
    heads = {name: {fold(str(cell)) for cell in each[:100].flat} for name, each in sheets.items()}
    name = max(sheets, key=lambda name: len(heads[name] & expect), default="")
    if len(sheets) > 1:
        notes.append(f"Read the sheet '{name}' of {path}, and no other.")
    require_within(path, (sheet := sheets.get(name, np.zeros((0, 0)))).size, "cells")
    return sheet


def sheet_column(cells: np.ndarray) -> Column:
    """Each cell of a sheet has a type of its own, so only a column of numbers has one."""
    if all(cell == "" or type(cell) in (int, float) for cell in cells):
        return as_column(np.where(cells == "", np.nan, cells))
    return as_column(np.array(["" if pd.isna(cell) else str(cell) for cell in cells], object))
