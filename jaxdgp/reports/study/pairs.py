"""Every pair of methods on the main measures, and what would settle the open ones."""

import math
from collections.abc import Mapping

from jaxdgp.reports import names
from jaxdgp.reports.render import text
from jaxdgp.reports.render.estimates import cell
from jaxdgp.reports.render.page import Details, Section
from jaxdgp.reports.render.tables import Cell, ReportTable
from jaxdgp.reports.shared.leak import headline_leak
from jaxdgp.results.comparisons import Comparison, compare_rivals, rivals
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import ACCURACY, RANK, Metric, leakage
from jaxdgp.results.study import StudyResults

_MOST_OPEN_ROWS = 21


def pairs_section(study: StudyResults) -> Section | None:
    means = study.means.headline
    columns, labels = _columns(means), names.labels(means)
    found = {
        (each.one, each.other, each.metric): each
        for each in compare_rivals(means, study.record.runs, list(columns))
    }
    rows = [
        [labels[one], labels[other], *(_cell(means, found.get((one, other, m))) for m in columns)]
        for _, other, one in rivals(means.candidates, study.record.runs)
    ]
    if not rows or not columns or max(map(means.seed_count, means.candidates)) < 2:
        return None
    margins = means.margins
    caption = (
        "The first method minus the second, in points and ranks, with 95% intervals. Each verdict "
        "is corrected for the number of methods that are set against the second."
    )
    header = ["Method", "Against", *columns.values()]
    table = ReportTable("pairs", caption, header, rows, text_columns=len(header))
    return Section(
        "Every pair",
        [
            f"Two methods are the same if their interval is within {100 * margins.accuracy:g} in "
            f"points of accuracy, {100 * margins.auc:g} of AUC, a ratio of {margins.tpr:g} in "
            f"members found, or of {margins.mean_rank:g} in mean rank. An open verdict comes with "
            "about the fleet that would settle it if the difference stayed as it is, or says that "
            "none would because the records are too few.",
            Details(f"{len(rows)} pairs", [table]) if len(rows) > _MOST_OPEN_ROWS else table,
        ],
    )


def _columns(means: Means) -> Mapping[Metric, str]:
    columns = {ACCURACY: "Target accuracy"}
    if (leak := headline_leak(means)) is not None:
        columns[leak.metric] = f"{leak.title}, iid"
    columns[leakage("iid", "lira", "auc")] = "AUC of LiRA, iid"
    columns |= {RANK: "Mean rank", leakage("ood"): "Loss attack accuracy, ood"}
    return {metric: title for metric, title in columns.items() if metric in means.metrics}


def _cell(means: Means, found: Comparison | None) -> Cell:
    if found is None:
        return Cell(text.MISSING)
    _, metric, one, other, test, verdict = found
    shown = cell(test.estimate, metric, signed=True)
    detail = f"{shown.value} {shown.detail}".strip()
    if verdict == "open" and (size := fleet_to_settle(means, one, other, metric)):
        detail += "; too few records" if size == math.inf else f"; a fleet of {size:,.0f}"
    return Cell(verdict, f"({detail})", verdict != "open")


def fleet_to_settle(means: Means, one: Candidate, other: Candidate, metric: Metric) -> float | None:
    mean = means.difference(one, other, metric)
    return None if mean is None else mean.fleet_to_settle(means.margin(one, other, metric))
