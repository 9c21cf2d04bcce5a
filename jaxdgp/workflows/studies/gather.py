"""Gathers whatever run folders a study has into its tables. No jax."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxdgp.errors import InputError
from jaxdgp.evaluation.predictions import read_predictions
from jaxdgp.results.comparisons import comparison_rows
from jaxdgp.results.means import datasets_of, frontier_rows, summarise
from jaxdgp.results.record import PlannedRun, Record, show
from jaxdgp.results.rows import (
    ComparisonRow,
    FrontierRow,
    ResultRow,
    SelectedRow,
    StatusRow,
    read_results,
    write_results,
    write_summary,
)
from jaxdgp.results.run import RunResults
from jaxdgp.results.study import StudyResults
from jaxdgp.storage import files, formats
from jaxdgp.storage.tables import write_csv
from jaxdgp.types import VAL
from jaxdgp.workflows.runs.folder import damage
from jaxdgp.workflows.studies.selection import HELD_OUT_ACCURACY, Choice, select

_LOG = logging.getLogger(__name__)


class RunStatus(NamedTuple):
    """Where a run stands: a status of ``run.json``, ``missing`` or ``damaged``."""

    status: str
    attacked: bool = False
    error: str | None = None
    fleet: int = 0


class Gathered(NamedTuple):
    """What the run folders hold: each run's status, and the results of the finished ones."""

    statuses: dict[str, RunStatus]
    results: dict[str, list[ResultRow]]
    choices: list[Choice]


def read_status(folder: files.Path) -> RunStatus:
    """A run folder's status. One that cannot be read has failed."""
    if not (folder / "run.json").exists():
        return RunStatus("missing")
    try:
        record = formats.read_record(folder / "run.json")
    except InputError as error:
        return RunStatus("failed", error=str(error))
    return RunStatus(
        record.get("status", "failed"),
        record.get("attacked", False),
        record.get("error"),
        record.get("fleet", 0),
    )


def fault_of(folder: files.Path, needed: str = "results.csv") -> str:
    """Why a finished run cannot be believed, if it cannot. Other files may have been deleted."""
    names = [name for name in damage(folder) if name == needed or (folder / name).exists()]
    return f"{' and '.join(names)} changed after the run finished." if names else ""


def read_runs(folder: files.Path, record: Record) -> Gathered:
    """Reads the run folders, and selects among their trials."""
    statuses, results, metrics = {}, {}, {}
    for run in record.runs:
        statuses[run.name] = read_status(run.folder(folder))
        if statuses[run.name].status == "finished" and statuses[run.name].fleet != run.fleet:
            statuses[run.name] = RunStatus("missing")  # Its results are of a fleet of another size.
        if statuses[run.name].status != "finished":
            continue
        try:
            needed = "results.csv" if run.held_out is None else "predictions.npz"
            if fault := fault_of(run.folder(folder), needed):
                statuses[run.name] = RunStatus("damaged", error=fault)
            elif run.held_out is None:
                rows = read_results(run.folder(folder) / "results.csv")
                results[run.name] = [
                    row._replace(run=run.name, variant=run.variant) for row in rows
                ]
                metrics[run.name] = {row.metric: row.value for row in rows if not row.slice}
            else:
                metrics[run.name] = {HELD_OUT_ACCURACY: _held_out_accuracy(folder, run)}
        except InputError as error:
            statuses[run.name] = RunStatus("failed", error=str(error))
    _drop_incomparable(folder, record, results)
    return Gathered(statuses, results, select(record.runs, metrics, record.selection))


def _drop_incomparable(
    folder: files.Path, record: Record, results: dict[str, list[ResultRow]]
) -> None:
    """A run's record may name parts of metrics that it measured otherwise than later runs do."""
    marked = {
        run.name: RunResults(run.folder(folder)).record.get("not_comparable", [])
        for run in record.runs
        if any(row.metric.startswith("mi/") for row in results.get(run.name, ()))
    }
    if len({tuple(parts) for parts in marked.values()}) < 2:
        return
    for name, parts in marked.items():
        results[name] = [row for row in results[name] if not any(p in row.metric for p in parts)]


def _held_out_accuracy(folder: files.Path, run: PlannedRun) -> float:
    # Not the run's OOD accuracy: that may use the test split, which no selection may touch.
    predictions = read_predictions(run.folder(folder) / "predictions.npz")
    rows = (predictions.domains == run.held_out) & (predictions.splits == VAL)
    if not np.any(rows):
        raise InputError(f"The source '{run.held_out}' has no validation rows to select by.")
    return float(np.mean(predictions.logits[rows].argmax(1) == predictions.labels[rows]))


def gather(folder: files.Path, record: Record) -> tuple[dict[str, RunStatus], StudyResults]:
    """Writes the study's tables: runs, results, summary, comparisons and a search's choices."""
    found = read_runs(folder, record)
    _write_runs(folder / "runs.csv", record.runs, found.statuses)
    write_results(folder / "results.csv", (row for rows in found.results.values() for row in rows))
    if record.has_search:
        _write_choices(folder / "selected.csv", found.choices, record.selection)
    else:
        (folder / "selected.csv").unlink(missing_ok=True)
    study = StudyResults(folder, (record, found.results))
    _write_means(study, datasets_of(record.runs, found.results))
    return found.statuses, study


def _write_means(study: StudyResults, datasets: Mapping[tuple[str, str], str]) -> None:
    folder, runs, means = study.folder, study.record.runs, study.means
    write_summary(folder / "summary.csv", summarise(means, runs, datasets, study.record.selection))
    compared = comparison_rows(means, runs, datasets)
    write_csv(folder / "comparisons.csv", ComparisonRow._fields, compared)
    if frontier := list(frontier_rows(means, datasets)):
        write_csv(folder / "frontier.csv", FrontierRow._fields, frontier)
    else:
        (folder / "frontier.csv").unlink(missing_ok=True)


def warn_of_gaps(statuses: Mapping[str, RunStatus]) -> None:
    """Names the runs that the tables lack."""
    by_status: dict[str, list[str]] = {}
    for name, each in statuses.items():
        if each.status != "finished":
            by_status.setdefault(each.status, []).append(name)
    for status, names in by_status.items():
        listed = ", ".join(names[:6]) + (" and more; see runs.csv" if len(names) > 6 else "")
        _LOG.warning(
            "Not in the results, %d of %d runs (%s): %s.%s",
            len(names),
            len(statuses),
            status,
            listed,
            " The study's command redoes them." if status == "damaged" else "",
        )


def _write_runs(
    path: files.Path, runs: Sequence[PlannedRun], statuses: Mapping[str, RunStatus]
) -> None:
    keys = sorted({key for run in runs for key in run.overrides})
    rows = []
    for run in runs:
        status, error = statuses[run.name].status, statuses[run.name].error
        values = [show(run.overrides.get(key, "")) for key in keys]
        rows.append([run.name, run.method, run.variant, run.seed, status, error, *values])
    write_csv(path, [*StatusRow._fields, *keys], rows)


def _write_choices(path: files.Path, choices: Sequence[Choice], rule: str) -> None:
    rows = []
    for choice in choices:
        first, name = choice.runs[0], choice.selected and choice.selected.name
        search = [first.searched_variant, first.method, first.seed]
        rows.append([*search, rule, name, choice.score, choice.trials, " ".join(choice.left_out)])
    write_csv(path, SelectedRow._fields, rows)
