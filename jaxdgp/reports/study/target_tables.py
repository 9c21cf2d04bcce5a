"""Target accuracy with a row a method, and a column for each target and for their mean."""

from jaxdgp.reports import names
from jaxdgp.reports.papers.published import published_rows
from jaxdgp.reports.render import text
from jaxdgp.reports.render.estimates import cell, error_cell
from jaxdgp.reports.render.tables import Cell, ReportTable
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import ACCURACY, Metric, targets_in
from jaxdgp.results.study import StudyResults

# Where each cell of a row is found, by its target. None is the mean.
_Row = dict[str | None, tuple[Candidate, Metric]]


def _layout(means: Means) -> tuple[dict[str, _Row], list[str | None]]:
    """The rows by their labels, and the columns."""
    rows: dict[Candidate, _Row] = {}
    for key in means.having(ACCURACY):
        if key.setting != key.variant:
            rows.setdefault(key.over_targets, {})[key.target] = key, ACCURACY
        else:
            own = targets_in(means.estimates[key])
            rows.setdefault(key, {}).update({name: (key, metric) for name, metric in own.items()})
            rows[key][None] = key, ACCURACY
    targets = list({name: None for row in rows.values() for name in row if name is not None})
    labels = names.labels(Means({key: {} for key in rows}, {}, {}))
    columns: list[str | None] = [*targets] if len(targets) == 1 else [*targets, None]
    return {labels[key]: row for key, row in rows.items()}, columns


def left_out(means: Means) -> ReportTable:
    rows, columns = _layout(means)
    return ReportTable(
        "left_out",
        "Accuracy in percent on each domain when it is left out of training, with 95% intervals. "
        "The mean is over the seeds that have every domain.",
        ["Method", *("Mean" if name is None else f"Target {name}" for name in columns)],
        [
            [label, *(cell(means.get(*row[c]) if c in row else None, ACCURACY) for c in columns)]
            for label, row in rows.items()
        ],
    )


def paper_table(study: StudyResults) -> ReportTable | None:
    """The table that papers print, with the published rows where they compare."""
    means = study.means
    rows, columns = _layout(means)
    if not rows:
        return None

    def show(place: tuple[Candidate, Metric] | None) -> Cell:
        if place is None:
            return Cell(text.MISSING)
        error = means.standard_error(*place)
        return error_cell(100 * means.value(*place), error and 100 * error)

    seeds = text.extent(len(means.draws(*at)) for row in rows.values() for at in row.values())
    unit = "pair" if means.fleet else "seed"
    spread = f"mean \N{PLUS-MINUS SIGN} standard error over {seeds} {unit}s"
    if seeds == "1":
        spread = f"one {unit}, so no standard error"
    titles = ("Mean" if c is None else ("Target " if c.isdigit() else "") + c for c in columns)
    theirs, remark = published_rows(study, columns)
    return ReportTable(
        "paper",
        f"Accuracy in percent on each target: {spread}. {remark}".strip(),
        ["Method", *titles],
        [*([label, *(show(row.get(c)) for c in columns)] for label, row in rows.items()), *theirs],
    )
