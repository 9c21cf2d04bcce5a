"""The table that a study prints when it ends."""

import textwrap
from collections.abc import Iterable

from jaxdgp.config.attacks import BEST_VIEWS
from jaxdgp.reports import names
from jaxdgp.reports.render import text
from jaxdgp.reports.shared.leak import STRONGER, headline_leak
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import ACCURACY, EPSILON, RANK, Metric, leakage
from jaxdgp.results.rows import TARGET_ORACLE, SummaryRow

_COLUMNS = {
    ACCURACY: "Target acc.",
    RANK: "Mean rank",
    **{leakage(contrast): f"MI {contrast}" for contrast in names.CONTRASTS},
}


def summary_table(rows: Iterable[SummaryRow], fleet: bool = False) -> str:
    """Each method's headline numbers as plain text, in ASCII apart from the user's own names."""
    rows = list(rows)
    whole = Means.of_rows(rows)
    means = whole.headline
    if not means.candidates:
        return "No run has finished, so there are no results."
    columns = {metric: title for metric, title in _COLUMNS.items() if metric in means.metrics}
    if (leak := headline_leak(means)) and not leak.is_weak:
        views = leakage("iid", BEST_VIEWS, leak.metric.statistic)
        columns = {metric: title for metric, title in columns.items() if not metric.attack}
        columns[leak.metric] = "Found at 1%" if leak.metric.rate else "AUC"
        if views in means.metrics:
            columns[views] = "By views"
    if EPSILON in means.metrics:
        columns[EPSILON] = "Epsilon"
    table = [["Method", "Models" if fleet else "Seeds", *columns.values()]]
    for key, label in names.labels(means).items():
        seeds = text.extent(means.seed_counts(key, columns))
        table.append([text.one_line(label), seeds, *(_show(means, key, m) for m in columns)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    lines = [
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
        for first, *rest in table
    ]
    notes = ["Accuracies in percent. The report has their intervals."]
    if means is not whole:
        notes.append("Each is the mean over the domains left out in turn.")
    if leak and not leak.is_weak:
        what = (
            "members found at 1% false positives" if leak.metric.rate else "too few rows for a rate"
        )
        chance = f"chance is {100 * leak.chance:g}"
        notes.append(f"{columns[leak.metric]}: by {leak.attack} on iid; {what}; {chance}.")
        if views in columns:
            notes.append(f"By views: the same with {names.ACCESS['views']}.")
    if any(metric.attack == "loss" for metric in columns):
        notes.append("MI: membership inference by the loss attack; chance is 50.")
        notes.append("iid is memorisation, shift is the change of domain, ood mixes both.")
        advice = f"{names.NOT_MEASURED} {STRONGER.replace('`', '')}"
        notes += textwrap.wrap(advice, 80, break_on_hyphens=False)
    if any(row.selection == TARGET_ORACLE for row in rows):
        notes.append(names.ORACLE_WARNING)
    return "\n".join([*lines, "", *notes])


def _show(means: Means, candidate: Candidate, metric: Metric) -> str:
    estimate = means.get(candidate, metric)
    return f"{(100 if metric.is_fraction else 1) * estimate.value:.1f}" if estimate else "-"
