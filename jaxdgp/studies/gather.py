"""Gathers whatever run folders a study has into its tables. No jax."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxdgp.errors import InputError
from jaxdgp.evaluation.predictions import read_predictions
from jaxdgp.results.rows import ResultRow, read_results, write_results, write_summary
from jaxdgp.storage import files
from jaxdgp.studies.record import PlannedRun, Record, show
from jaxdgp.studies.selection import HELD_OUT_ACCURACY, Choice, select
from jaxdgp.studies.summary import summarise
from jaxdgp.tables.write import write_csv
from jaxdgp.types import VAL

_LOG = logging.getLogger(__name__)


class Standing(NamedTuple):
    """Where a run stands: a status of ``run.json``, or ``missing``."""

    status: str
    attacked: bool = False
    error: str | None = None


class Found(NamedTuple):
    """What the run folders hold: each run's standing, and the results of the finished ones."""

    standings: dict[str, Standing]
    results: dict[str, list[ResultRow]]
    choices: list[Choice]


def standing(folder: files.Path) -> Standing:
    """A run folder's standing. One that cannot be read has failed."""
    if not (folder / "run.json").exists():
        return Standing("missing")
    try:
        record = files.read_record(folder / "run.json")
    except InputError as error:
        return Standing("failed", error=str(error))
    return Standing(
        record.get("status", "failed"), record.get("attacked", False), record.get("error")
    )


def read_runs(folder: files.Path, record: Record) -> Found:
    """Reads the run folders, and selects among their trials."""
    standings, results, metrics = {}, {}, {}
    for run in record.runs:
        standings[run.name] = standing(run.folder(folder))
        if standings[run.name].status != "finished":
            continue
        try:
            if run.held_out is None:
                rows = read_results(run.folder(folder) / "results.csv")
                results[run.name] = [
                    row._replace(run=run.name, variant=run.variant) for row in rows
                ]
                metrics[run.name] = {row.metric: row.value for row in rows if not row.slice}
            else:
                metrics[run.name] = {HELD_OUT_ACCURACY: _held_out_accuracy(folder, run)}
        except InputError as error:
            standings[run.name] = Standing("failed", error=str(error))
    return Found(standings, results, select(record.runs, metrics, record.selection))


def _held_out_accuracy(folder: files.Path, run: PlannedRun) -> float:
    # Not the run's OOD accuracy: that may use the test split, which no selection may touch.
    predictions = read_predictions(run.folder(folder) / "predictions.npz")
    rows = (predictions.domains == run.held_out) & (predictions.splits == VAL)
    if not np.any(rows):
        raise InputError(f"The source '{run.held_out}' has no validation rows to select by.")
    return float(np.mean(predictions.logits[rows].argmax(1) == predictions.labels[rows]))


def gather(folder: files.Path, record: Record) -> Found:
    """Writes ``runs.csv``, ``results.csv``, ``summary.csv`` and a search's ``selected.csv``."""
    found = read_runs(folder, record)
    selected = {
        c.selected.name: found.results[c.selected.name] for c in found.choices if c.selected
    }
    _write_runs(folder / "runs.csv", record.runs, found.standings)
    write_results(folder / "results.csv", (row for rows in found.results.values() for row in rows))
    write_summary(folder / "summary.csv", summarise(record.runs, selected, record.selection))
    if any(run.trial is not None for run in record.runs):
        _write_choices(folder / "selected.csv", found.choices, record.selection)
    else:
        (folder / "selected.csv").unlink(missing_ok=True)
    return found


def warn_of_gaps(standings: Mapping[str, Standing]) -> None:
    """Names the runs that the tables lack."""
    by_status: dict[str, list[str]] = {}
    for name, each in standings.items():
        if each.status != "finished":
            by_status.setdefault(each.status, []).append(name)
    for status, names in by_status.items():
        listed = ", ".join(names[:6]) + (" and more; see runs.csv" if len(names) > 6 else "")
        _LOG.warning(
            "Not in the results, %d of %d runs (%s): %s.",
            len(names),
            len(standings),
            status,
            listed,
        )


def _write_runs(
    path: files.Path, runs: Sequence[PlannedRun], standings: Mapping[str, Standing]
) -> None:
    keys = sorted({key for run in runs for key in run.overrides})
    rows = []
    for run in runs:
        status, _, error = standings[run.name]
        values = [show(run.overrides.get(key, "")) for key in keys]
        rows.append([run.name, run.method, run.variant, run.seed, status, error, *values])
    write_csv(path, ["run", "method", "variant", "seed", "status", "error", *keys], rows)


def _write_choices(path: files.Path, choices: Sequence[Choice], rule: str) -> None:
    rows = []
    for choice in choices:
        first, name = choice.runs[0], choice.selected and choice.selected.name
        search = [first.searched_variant, first.method, first.seed]
        rows.append([*search, rule, name, choice.score, choice.trials, " ".join(choice.left_out)])
    header = ["variant", "method", "seed", "selection", "run", "score", "trials", "left_out"]
    write_csv(path, header, rows)
