"""The rows of ``results.csv`` and of a study's other tables."""

import csv
import functools
import io
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from jaxdgp.errors import InputError
from jaxdgp.results.metrics import Metric
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.storage import files
from jaxdgp.storage.tables import unguard, write_csv
from jaxdgp.types import Measure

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


class FrontierRow(NamedTuple):
    """The mean of one metric over a fleet's snapshots at one step."""

    dataset: str
    target: str
    method: str
    variant: str
    step: int
    metric: str
    mean: float
    ci_low: float | None
    ci_high: float | None


class ComparisonRow(NamedTuple):
    """``method`` minus ``other`` on one metric.

    ``verdict`` is of this row alone. ``verdict_corrected`` is by Holm's method, over the methods
    that are set against this ``other`` on this metric.
    """

    dataset: str
    target: str
    variant: str
    metric: str
    method: str
    other: str
    difference: float
    ci_low: float | None
    ci_high: float | None
    verdict: str
    p_value: float
    verdict_corrected: str


class StatusRow(NamedTuple):
    """Where a run of a study stands. In the file, the keys that vary follow."""

    run: str
    method: str
    variant: str
    seed: int
    status: str
    error: str


class SelectedRow(NamedTuple):
    """The outcome of one search. ``left_out`` holds the names of runs, between spaces."""

    variant: str
    method: str
    seed: int
    selection: str
    run: str
    score: float | None
    trials: int
    left_out: str


Row = TypeVar("Row", bound=tuple[Any, ...])
Values = Mapping[Metric, Estimate]


def estimates_of(rows: Iterable[ResultRow]) -> dict[Metric, Estimate]:
    """One run's results by metric, less those that could not be measured."""
    return {
        Metric(row.metric, row.slice): Estimate(row.value, row.ci_low, row.ci_high)
        for row in rows
        if not math.isnan(row.value)
    }


def result_rows(
    measures: Iterable[Measure], labels: tuple[str, str, str, str, str, int]
) -> list[ResultRow]:
    """``labels`` are the run, dataset, target, method, variant and seed."""
    return [ResultRow(*labels, m.metric, m.slice, m.value, m.ci_low, m.ci_high) for m in measures]


def _value(text: str) -> float:
    return float(text) if text else math.nan


def _bound(text: str) -> float | None:
    return float(text) if text else None


_PARSERS: Mapping[object, Callable[[str], Any]] = {
    # Most cells repeat the one above, and so share its text in memory.
    str: functools.lru_cache(maxsize=4096)(unguard),
    int: int,
    float: _value,
    float | None: _bound,
}


def write_results(path: files.PathLike, rows: Iterable[ResultRow]) -> None:
    write_csv(path, ResultRow._fields, rows)


def read_results(path: files.PathLike) -> list[ResultRow]:
    return read_rows(path, ResultRow)


def write_summary(path: files.PathLike, rows: Iterable[SummaryRow]) -> None:
    write_csv(path, SummaryRow._fields, rows)


def read_summary(path: files.PathLike) -> list[SummaryRow]:
    return read_rows(path, SummaryRow)


def read_rows(path: files.PathLike, kind: Callable[..., Row]) -> list[Row]:
    """Reads a file of ours by column name, so that a later version may add columns."""
    try:
        text = files.as_path(path).read_bytes().decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path}: {error}. Restore it from a copy.") from error
    reader = csv.reader(io.StringIO(text, newline=""))
    rows = []
    try:
        header = next(reader, [])
        if missing := [name for name in kind.__annotations__ if name not in header]:
            raise InputError(f"{path} has no column '{missing[0]}'. Restore it from a copy.")
        columns = [(header.index(k), _PARSERS[hint]) for k, hint in kind.__annotations__.items()]
        for row in filter(None, reader):
            if len(row) != len(header):
                raise ValueError("it has another number of cells than the header")
            rows.append(kind(*[parse(row[at]) for at, parse in columns]))
    except InputError:
        raise
    except (ValueError, csv.Error) as error:
        raise InputError(
            f"Line {reader.line_num} of {path} is damaged: {error}. Restore it from a copy."
        ) from error
    return rows
