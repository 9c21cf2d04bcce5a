"""Keeps a finished study's figures in this folder, for the manual's tables.

python experiments/results/keep.py WORKDIR NAME "COMMAND" "HARDWARE"
"""

import re
import sys
from pathlib import Path
from typing import TypeVar

from jaxdgp.reports.papers.claims import contenders
from jaxdgp.results.rows import (
    ComparisonRow,
    ResultRow,
    SummaryRow,
    read_results,
    read_rows,
    read_summary,
    write_results,
    write_summary,
)
from jaxdgp.results.study import StudyResults
from jaxdgp.storage import files
from jaxdgp.tables.write import write_csv

# The whole summary of a large study is over a megabyte.
_SUMMARISED = re.compile(
    r"accuracy/(train|val|holdout|ood.*)|(balanced_accuracy|auc)/ood|match/mean_rank"
    r"|mi/\w+/(loss|classifier)/accuracy|mi/ood/bounded_loss/advantage|loss_gap/ood"
    r"|(ai|privacy|sensitivity|structure)/.*"
)
_WITH_REFERENCES = re.compile(r"mi/iid/(loss|lira|rmia|best)/(accuracy|auc|(tpr|flagged)@.*)")
# The claims are judged seed by seed.
_BY_SEED = re.compile(
    r"accuracy/ood(_permuted)?|match/mean_rank|mi/(ood|iid)/loss/accuracy|ai/\w+/logit_accuracy"
    r"|mi/iid/lira/auc"
)
_COMPARED = re.compile(
    r"accuracy/ood|match/mean_rank|mi/ood/loss/auc|mi/iid/(loss|lira|rmia|best)/(auc|tpr@0.01)"
)
Row = TypeVar("Row", ResultRow, SummaryRow, ComparisonRow)


def _rounded(row: Row) -> Row:
    return row._make(float(f"{cell:.6g}") if isinstance(cell, float) else cell for cell in row)


def keep_summary(summary: Path, folder: Path) -> None:
    rows = read_summary(summary)
    patterns = [_SUMMARISED, *[_WITH_REFERENCES] * any("/lira/" in row.metric for row in rows)]
    kept = (row for row in rows if any(each.fullmatch(row.metric) for each in patterns))
    write_summary(folder / "summary.csv", map(_rounded, kept))


def keep(workdir: str, name: str, command: str, hardware: str) -> None:
    study, folder = StudyResults(files.as_path(workdir)), Path(__file__).parent / name
    if unfinished := [row.run for row in study.unfinished]:
        sys.exit(f"{len(unfinished)} runs are not finished, such as {unfinished[0]}.")
    keep_summary(Path(study.folder) / "summary.csv", folder)
    if study.means.fleet:
        pairs = read_rows(study.folder / "comparisons.csv", ComparisonRow)
        compared = (_rounded(row) for row in pairs if _COMPARED.fullmatch(row.metric))
        write_csv(folder / "comparisons.csv", ComparisonRow._fields, compared)
    elif not study.in_turn and (
        contenders(study.means) or "accuracy/ood_permuted" in study.means.metrics
    ):
        rows = read_results(study.folder / "results.csv")
        kept = (row for row in rows if _BY_SEED.fullmatch(row.metric))
        write_results(folder / "results.csv", map(_rounded, kept))
    source = {
        "command": command,
        "hardware": hardware,
        "versions": study.finished[0].record["versions"],
    }
    files.write_json(files.as_path(folder / "source.json"), source)


if __name__ == "__main__":
    keep(*sys.argv[1:])
