"""Keeps a finished study's figures in this folder, for the manual's tables.

python experiments/results/keep.py WORKDIR NAME "COMMAND" "HARDWARE"

Several commands, such as a search and its study, go on lines of their own.
"""

import itertools
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from jaxdgp.config.attacks import BEST_BY_ACCESS
from jaxdgp.config.given import flatten
from jaxdgp.reports.names import CONTRASTS
from jaxdgp.reports.papers import BASELINE
from jaxdgp.reports.study.pairs import fleet_to_settle
from jaxdgp.reports.study.question import correlation
from jaxdgp.results.frontier import budget_metrics
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import ACCURACY, FOUND, RANK, STEP, Metric, leakage
from jaxdgp.results.rows import (
    ComparisonRow,
    FrontierRow,
    SummaryRow,
    read_rows,
    read_summary,
    write_summary,
)
from jaxdgp.results.study import StudyResults
from jaxdgp.storage import files
from jaxdgp.storage.tables import write_csv

# The whole summary of a large study is over a megabyte.
_SUMMARISED = re.compile(
    r"accuracy/(train|val|holdout|ood.*)|(balanced_accuracy|auc)/ood|match/mean_rank"
    r"|mi/\w+/(loss|classifier)/accuracy|mi/ood/bounded_loss/advantage|loss_gap/ood"
    r"|(ai|privacy|sensitivity|structure)/.*"
)
_OF_FLEETS = re.compile(
    r"mi/iid/(loss|lira|best\w*)/(auc|(tpr|flagged)@0.01)|mi/canary/best/auc|auc/holdout|"
    + STEP.name
)
_LEAKS = tuple(leakage("iid", attack, "tpr@0.01") for attack in BEST_BY_ACCESS.values())
_LEAKS += (leakage("iid", "best", "auc"), leakage("canary", "best", "auc"), leakage("ood"))
# Whether the paper's three attacks order the methods alike.
_ATTACK_PAIRS = [
    (leakage(contrast, attack), leakage(contrast))
    for attack, contrast in itertools.product(("entropy", "classifier"), CONTRASTS)
]
_ON_PATHS = ("accuracy/val", ACCURACY.name, FOUND.name)
Row = TypeVar("Row", SummaryRow, ComparisonRow, FrontierRow)


def _rounded(row: Row) -> Row:
    return row._make(float(f"{cell:.6g}") if isinstance(cell, float) else cell for cell in row)


def keep_summary(study: StudyResults, folder: Path) -> None:
    patterns = [_SUMMARISED, *[_OF_FLEETS] * study.means.fleet]
    rows = read_summary(study.folder / "summary.csv")
    kept = (row for row in rows if any(each.fullmatch(row.metric) for each in patterns))
    write_summary(folder / "summary.csv", map(_rounded, kept))


def _comparisons(study: StudyResults) -> Iterator[tuple[Any, ...]]:
    """Each method against the baseline. An open verdict comes with the fleet to settle it."""
    wanted = {each.name for each in (ACCURACY, RANK, *_LEAKS, *budget_metrics(study.budgets))}
    for row in read_rows(study.folder / "comparisons.csv", ComparisonRow):
        one, other = (Candidate(name, row.variant, row.target) for name in (row.method, row.other))
        if row.other == BASELINE and row.metric in wanted:
            size = fleet_to_settle(study.means, one, other, Metric(row.metric))
            yield *_rounded(row), size if row.verdict == "open" else None


def _correlations(means: Means) -> Iterator[tuple[Any, ...]]:
    for pair in (*itertools.product((ACCURACY, RANK), _LEAKS), *_ATTACK_PAIRS):
        if found := correlation(means, *pair):
            count = len(means.ordinary(*pair))
            yield (
                *(each.name for each in pair),
                *(round(x, 4) for x in found if x is not None),
                count,
            )


def keep_fleets(study: StudyResults, folder: Path) -> None:
    """What only the models' own results can give, since those are not kept."""
    header = (*ComparisonRow._fields, "fleet_to_settle")
    write_csv(folder / "comparisons.csv", header, _comparisons(study))
    if found := list(_correlations(study.means.headline)):
        header = ("metric", "leakage", "correlation", "ci_low", "ci_high", "methods")
        write_csv(folder / "correlations.csv", header, found)
    if (study.folder / "frontier.csv").exists():
        targets = {key.target for key in study.means.headline.candidates}
        rows = read_rows(study.folder / "frontier.csv", FrontierRow)
        paths = (_rounded(r) for r in rows if r.metric in _ON_PATHS and r.target in targets)
        write_csv(folder / "frontier.csv", FrontierRow._fields, paths)
    usual = flatten(study.config["run"])
    tuned = [
        (run.plan.method, run.candidate.target, key, value)
        for run in study.selected
        for key, value in run.plan.overrides.items()
        if key.startswith(("method.", "optim."))
        and value != flatten(study.config["per_method"][run.plan.method]).get(key, usual.get(key))
    ]
    if study.config.get("tuned_by"):
        write_csv(folder / "tuned.csv", ("method", "target", "key", "value"), tuned)
    for table in Path(study.folder, "tables").glob("*.md"):
        if table.stem in ("claims", "marks"):
            shutil.copy(table, folder)


def keep(workdir: str, name: str, command: str, hardware: str) -> None:
    study, folder = StudyResults(files.as_path(workdir)), Path(__file__).parent / name
    if unfinished := [row.run for row in study.unfinished]:
        sys.exit(f"{len(unfinished)} runs are not finished, such as {unfinished[0]}.")
    keep_summary(study, folder)
    if study.means.fleet:
        keep_fleets(study, folder)
    source = {
        "command": command,
        "hardware": hardware,
        "versions": study.finished[0].record["versions"],
    }
    files.write_json(files.as_path(folder / "source.json"), source)


if __name__ == "__main__":
    keep(*sys.argv[1:])
