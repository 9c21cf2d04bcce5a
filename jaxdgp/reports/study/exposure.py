"""Who is exposed in a study's fleets: whether a method protects everyone, or moves the risk."""

from collections.abc import Sequence

from jaxdgp.reports import names
from jaxdgp.reports.papers import BASELINE
from jaxdgp.reports.render import text
from jaxdgp.reports.render.page import Details, Findings, Section
from jaxdgp.reports.render.tables import Cell, ReportTable, interval_cell
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import ABOVE_REST, NAMED, WRONGLY_NAMED, Metric
from jaxdgp.results.statistics.comparisons import paired
from jaxdgp.results.statistics.verdicts import Difference, judge
from jaxdgp.results.study import StudyResults
from jaxdgp.storage.digests import RISKS

_MOST_NAMED = 6

# By candidate and group.
Tests = dict[tuple[Candidate, str], Difference | None]


def _groups(means: Means, key: Candidate) -> list[str]:
    return [metric.slice for metric in means.estimates[key] if metric.name == NAMED]


def more_exposed(means: Means) -> dict[Candidate, list[str]]:
    """Each candidate's groups that are found more often than its other records."""
    tests: Tests = {
        (key, group): means.against_zero(key, Metric(ABOVE_REST, group))
        for key in means.candidates
        for group in _groups(means, key)
    }
    return _with_verdict(means, tests, "higher")


def _with_verdict(means: Means, tests: Tests, wanted: str) -> dict[Candidate, list[str]]:
    found = [pair for pair, verdict in judge(tests).items() if verdict == wanted]
    found.sort(key=lambda pair: -means.value(pair[0], Metric(NAMED, pair[1])))
    return {key: [group for each, group in found if each == key] for key in means.candidates}


def _against_baseline(means: Means) -> Tests:
    tests: Tests = {}
    for key in means.candidates:
        baseline = key._replace(method=BASELINE)
        for metric in (Metric(NAMED, group) for group in _groups(means, key)):
            if key != baseline and (theirs := means.draws(baseline, metric)):
                tests[key, metric.slice] = paired(means.draws(key, metric), theirs)
    return tests


def exposure_section(study: StudyResults) -> Section | None:
    means = study.means
    means = means.only([key for key in means.candidates if key.target != key.over_targets.target])
    if not means.fleet or not any(_groups(means, key) for key in means.candidates):
        return None
    labels, exposed, tests = names.labels(means), more_exposed(means), _against_baseline(means)
    worse, better = (_with_verdict(means, tests, side) for side in ("higher", "lower"))
    baseline = names.method(BASELINE)

    def listed(key: Candidate, groups: Sequence[str]) -> str:
        shares = (text.percent(means.value(key, Metric(NAMED, group))) for group in groups)
        return text.listing(map("{} ({})".format, groups, shares), _MOST_NAMED) or "none shown"

    columns = {
        "Method": list(labels.values()),
        "More exposed than its other records": [listed(key, exposed[key]) for key in labels],
    }
    if tests:
        for title, found in (("More", worse), ("Less", better)):
            columns[f"{title} exposed than in {baseline}"] = [
                text.MISSING if key.method == BASELINE else listed(key, found[key])
                for key in labels
            ]
    columns["Records mostly found"] = [
        text.percent(study.runs_of(key)[0].record.get("mostly_found")) for key in labels
    ]
    caption = (
        "Groups, with the share of their members that the best attack names at 1% false positives "
        "over all records. The lists allow for the number of groups and methods. A record is "
        "mostly found if it is named in more than half of the models that trained on it."
    )
    rows = list(zip(*columns.values(), strict=True))
    findings = [
        (
            f"{labels[key]} moves the risk.",
            f"Against {baseline}, it exposes {text.listing(worse[key], _MOST_NAMED)} more, and "
            f"{text.listing(better[key], _MOST_NAMED)} less.",
        )
        for key in labels
        if worse[key] and better[key]
    ]
    return Section(
        "Who is exposed",
        [
            "A fleet trains on each record many times, so it knows whom the attack finds. Each "
            f"record's own risk is in `{RISKS}`, in the fleet's folder under `runs/`. That file "
            "names records: keep it as private as the data.",
            Findings(findings),
            ReportTable("exposed", caption, list(columns), rows, text_columns=len(columns) - 1),
            Details("Every group", [_every_group(means)]),
        ],
    )


def _every_group(means: Means) -> ReportTable:
    def cell(key: Candidate, metric: str, group: str) -> Cell:
        estimate = means.estimates[key][Metric(metric, group)]
        return interval_cell(*estimate)

    rows = [
        [label, group, cell(key, NAMED, group), cell(key, WRONGLY_NAMED, group)]
        for key, label in names.labels(means).items()
        for group in _groups(means, key)
    ]
    caption = "Percent of each group that the best attack names, with 95% intervals."
    return ReportTable("groups", caption, ["Method", "Group", "Members", "Non-members"], rows, 2)
