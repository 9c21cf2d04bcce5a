"""The rows of ``results.csv`` and ``summary.csv``."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from jaxdgp.errors import InputError
from jaxdgp.storage import files
from jaxdgp.tables.write import unguard, write_csv

# In ``summary.csv``: the target of a mean over targets, and the selection that sees them.
MEAN_TARGET, TARGET_ORACLE = "mean", "target_oracle"


class ResultRow(NamedTuple):
    """One number of one run, with its 95% interval where it has one."""

    run: str
    dataset: str
    target: str
    method: str
    variant: str
    seed: int
    metric: str
    slice: str
    value: float
    ci_low: float | None = None
    ci_high: float | None = None


class SummaryRow(NamedTuple):
    """The mean of one metric over ``n`` runs."""

    dataset: str
    target: str
    method: str
    variant: str
    selection: str
    metric: str
    mean: float
    ci_low: float | None
    ci_high: float | None
    n: int


def _value(text: str) -> float:
    return float(text) if text else math.nan


def _bound(text: str) -> float | None:
    return float(text) if text else None


_PARSERS: Mapping[str, Callable[[str], Any]] = {
    "seed": int,
    "n": int,
    "value": _value,
    "mean": _value,
    "ci_low": _bound,
    "ci_high": _bound,
}


def write_results(path: files.PathLike, rows: Iterable[ResultRow]) -> None:
    write_csv(path, ResultRow._fields, rows)


def read_results(path: files.PathLike) -> list[ResultRow]:
    return [ResultRow(*cells) for cells in _read(path, ResultRow._fields)]


def write_summary(path: files.PathLike, rows: Iterable[SummaryRow]) -> None:
    write_csv(path, SummaryRow._fields, rows)


def read_summary(path: files.PathLike) -> list[SummaryRow]:
    return [SummaryRow(*cells) for cells in _read(path, SummaryRow._fields)]


def _read(path: files.PathLike, columns: Sequence[str]) -> Iterator[list[Any]]:
    """Reads a file of ours by column name, so that a later version may add columns."""
    try:
        text = files.as_path(path).read_bytes().decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path}: {error}. Restore it from a copy.") from error
    reader = csv.DictReader(io.StringIO(text, newline=""))
    missing = [name for name in columns if name not in (reader.fieldnames or ())]
    if missing:
        raise InputError(f"{path} has no column '{missing[0]}'. Restore it from a copy.")
    try:
        for row in reader:
            if None in row or None in row.values():
                raise ValueError("it has another number of cells than the header")
            yield [_PARSERS.get(name, unguard)(row[name]) for name in columns]
    except (ValueError, csv.Error) as error:
        raise InputError(
            f"Line {reader.line_num} of {path} is damaged: {error}. Restore it from a copy."
        ) from error
