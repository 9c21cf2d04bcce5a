"""Which method is the most accurate at a new site, if only so many members may be found."""

from collections.abc import Iterator

from jaxdgp.reports import names
from jaxdgp.reports.render import text
from jaxdgp.reports.render.estimates import cell
from jaxdgp.reports.render.page import Finding, Section
from jaxdgp.reports.render.tables import Cell, ReportTable
from jaxdgp.reports.study.contests import Contest, contest_finding
from jaxdgp.results.frontier import budget_metrics, snapshots_in
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import FOUND, STEP, Metric
from jaxdgp.results.study import StudyResults


def budget_findings(study: StudyResults) -> Iterator[Finding]:
    """Only where methods have paths: else a limit merely drops some of them."""
    means = study.means.headline
    if not any(any(snapshots_in(each)) for each in means.estimates.values()):
        return
    for metric, budget in budget_metrics(study.budgets).items():
        limit, field = _limit(budget), _one_each(study)
        lacking = [names.method(key.method) for key in field if not means.get(key, metric)]
        remark = f" No point is within the limit for {text.listing(lacking)}." if lacking else ""
        if len(lacking) == len(field):
            yield f"No method has a point at which {limit} of its members are found.", ""
            continue
        wins = f"is the most accurate if {limit} of the members may be found"
        contest = Contest(metric, "higher", f"Target accuracy with {limit} found", wins)
        yield from contest_finding(study, contest, remark, field)


def budgets_section(study: StudyResults) -> Section | None:
    means, metrics = study.means.headline, budget_metrics(study.budgets)
    if not metrics or not means.having(FOUND):
        return None
    labels = names.labels(means)
    rows = [
        [
            names.method(key.method) if len(study.by_data) == 1 else labels[key],
            *(each for metric in metrics for each in _cells(study, key, metric)),
        ]
        for key in _one_each(study)
    ]
    header = [word for each in metrics.values() for word in (f"With {_limit(each)} found", "Point")]
    caption = (
        "Target accuracy in percent, under a limit on the members that the best attack finds at 1% "
        "false positives. Of a method's snapshots, kept models and variants within the limit, the "
        "point is the best on source validation. A method with no such point has no figure."
    )
    return Section(
        "Within a limit on leakage", [ReportTable("budgets", caption, ["Method", *header], rows)]
    )


def _limit(budget: float) -> str:
    return f"at most {100 * budget:g}%"


def _one_each(study: StudyResults) -> list[Candidate]:
    """A method's variants on the same data share their point."""
    groups = ({key.method: key for key in reversed(each.candidates)} for each in study.by_data)
    return [key for group in groups for key in reversed(group.values())]


def _cells(study: StudyResults, key: Candidate, metric: Metric) -> list[Cell]:
    if not (accuracy := study.means.get(key, metric)):
        return [Cell(text.MISSING), Cell("none")]
    picks = (study.means.picks[run.candidate, metric] for run in study.runs_of(key))
    points = dict.fromkeys(_point(study.means, *pick) for pick in picks)
    return [cell(accuracy, metric), Cell("; ".join(points))]


def _point(means: Means, key: Candidate, part: str) -> str:
    where = f"step {means.value(key, Metric(STEP, part)):,.0f}" if part else "kept model"
    return ", ".join(filter(None, [names.short_setting(key.setting), where]))
