"""A study's main table: a row for each method and variant."""

from jaxdgp.reports import names
from jaxdgp.reports.render import text
from jaxdgp.reports.render.estimates import flagged_cell
from jaxdgp.reports.render.tables import ReportTable
from jaxdgp.reports.shared.phrases import counted
from jaxdgp.results.means import Means
from jaxdgp.results.metrics import (
    ACCURACY,
    FOUND,
    RANK,
    leakage,
)

_HEADLINE = {
    ACCURACY: "Target accuracy",
    FOUND: "Found at 1%, iid",
    RANK: "Mean rank",
    **{leakage(contrast): f"Attack, {contrast}" for contrast in names.CONTRASTS},
}


def summary(means: Means) -> ReportTable:
    columns = {metric: title for metric, title in _HEADLINE.items() if metric in means.metrics}
    caption = "Accuracies in percent, with 95% intervals."
    if any(metric.attack for metric in columns):
        caption += " The attack is the loss attack, and its chance level is 50."
    if FOUND in columns:
        caption += f" Found: by the best attack, where chance is 1. {names.FLAGGED}"
    rows = []
    for key, label in names.labels(means).items():
        cells = (flagged_cell(means.estimates[key], metric) for metric in columns)
        rows.append([label, text.extent(means.seed_counts(key, columns)), *cells])
    return ReportTable(
        "summary", caption, ["Method", counted(means).title(), *columns.values()], rows
    )
