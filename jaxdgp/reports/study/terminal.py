"""The table that a study prints when it ends."""

from collections.abc import Iterable

from jaxdgp.reports import names
from jaxdgp.reports.grid import ACCURACY, RANK, Arm, Grid, leakage
from jaxdgp.reports.render import text
from jaxdgp.results.metrics import is_fraction
from jaxdgp.results.rows import TARGET_ORACLE, SummaryRow

_COLUMNS = {
    ACCURACY: "Target acc.",
    RANK: "Mean rank",
    **{leakage(contrast): f"MI {contrast}" for contrast in names.CONTRASTS},
}


def summary_table(rows: Iterable[SummaryRow]) -> str:
    """Each method's headline numbers as plain text, in ASCII apart from the user's own names."""
    rows = list(rows)
    whole = Grid.of_summary(rows)
    grid = whole.headline
    if not grid.arms:
        return "No run has finished, so there are no results."
    columns = {metric: title for metric, title in _COLUMNS.items() if metric in grid.metrics}
    table = [["Method", "Seeds", *columns.values()]]
    for arm in grid.arms:
        values = (_show(grid, arm, metric) for metric in columns)
        table.append([text.one_line(grid.labels[arm]), str(grid.seed_count(arm)), *values])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    lines = [
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
        for first, *rest in table
    ]
    notes = ["Accuracies in percent. The report has their intervals."]
    if grid is not whole:
        notes.append("Each is the mean over the domains left out in turn.")
    if any(metric.startswith("mi/") for metric in columns):
        notes.append("MI: membership inference by the loss attack; chance is 50.")
        notes.append("iid is memorisation, shift is the change of domain, ood mixes both.")
    if any(row.selection == TARGET_ORACLE for row in rows):
        notes.append(names.ORACLE_WARNING)
    return "\n".join([*lines, "", *notes])


def _show(grid: Grid, arm: Arm, metric: str) -> str:
    estimate = grid.get(arm, metric)
    return f"{(100 if is_fraction(metric) else 1) * estimate.value:.1f}" if estimate else "-"
