"""What a study's results leave out or assume: unfinished runs, intervals and selection."""

from collections import Counter
from collections.abc import Iterator

from jaxdgp.reports import names
from jaxdgp.reports.names import short_setting
from jaxdgp.reports.render import text
from jaxdgp.reports.render.page import Details, Notice, Section
from jaxdgp.reports.render.tables import ReportTable
from jaxdgp.results.study import StudyResults

_MOST_OPEN_ROWS = 15


def notices(study: StudyResults) -> Iterator[Notice]:
    """What a reader must know before the findings."""
    statuses = Counter(row.status for row in study.unfinished)
    if statuses:
        yield Notice(
            f"No results for {statuses.total()} of {text.count(len(study.record.runs), 'run')}.",
            f"By status: {text.listing(f'{n} {status}' for status, n in statuses.items())}. They "
            "are in no mean, and are listed under Unfinished runs.",
        )
    if study.is_oracle:
        yield Notice(
            names.ORACLE_WARNING,
            "Nobody has that accuracy before deployment, so these results are an upper bound, "
            "and no estimate of how a method would do.",
        )
    means = study.means.headline
    compared = {(each.method, each.setting) for each in means.candidates}
    lacking = {
        a.method: None for a in study.means.candidates if (a.method, a.setting) not in compared
    }
    if lacking:
        yield Notice(
            f"Not compared in full: {text.listing(map(names.method, lacking))}.",
            "A mean over the domains needs a seed that has finished all of them.",
        )
    if study.record.advice:
        yield Notice("No plain baseline was compared.", study.record.advice, "note")


def intervals_explained(study: StudyResults) -> str:
    means = study.means.headline
    counts = {means.seed_count(key) for key in means.candidates}
    single = "covers the choice of examples only, and not the luck of training"
    if counts == {1}:
        planned = {entry.seed for entry in study.record.runs}
        advice = " Add seeds with `--config.seeds=0,1,2`: finished runs are kept."
        return f"With one seed, an interval {single}, so no method is named a winner." + advice * (
            len(planned) == 1
        )
    explained = (
        "Intervals are 95%, and allow for the luck of training and for the choice of records. "
        f"Methods are compared {'on the same halves' if means.fleet else 'seed by seed'}. Each "
        "finding above is corrected for the number of comparisons behind it."
    )
    if means.fleet:
        explained += " Each model of a fleet trained on half of the training and test examples."
    if 1 in counts:
        explained += f" Where a method has one seed, its interval {single}."
    if study.lacks_errors:
        explained += (
            " Some runs have no `errors.npz`, so the records' part is an upper bound, and a fleet "
            "may have to be larger than is said here."
        )
    return explained


def unfinished_section(study: StudyResults) -> Section | None:
    rows = study.unfinished
    if not rows:
        return None
    # An error can quote a row or a file name, and so name a person.
    quotable = bool(study.finished) and all(r.shows_examples for r in study.finished)
    causes = [text.without_paths(row.error) if quotable else "see runs.csv" for row in rows]
    columns = {
        "Method": [names.method(row.method) for row in rows],
        "Variant": [short_setting(row.variant) for row in rows],
        "Seed": [str(row.seed) for row in rows],
        "Status": [row.status for row in rows],
        "Cause": [row.error and cause for row, cause in zip(rows, causes, strict=True)],
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    table = ReportTable(
        "unfinished",
        "Runs without results. Run the study's command again to retry them.",
        list(columns),
        list(zip(*columns.values(), strict=True)),
        text_columns=len(columns),
    )
    folded = Details(text.count(len(rows), "run"), [table])
    return Section("Unfinished runs", [folded if len(rows) > _MOST_OPEN_ROWS else table])


def search_section(study: StudyResults) -> Section | None:
    if not study.choices:
        return None
    by_name = {run.plan.name: run for run in study.finished}
    rows = []
    for choice in study.choices:
        run = by_name.get(choice.run)
        rows.append(
            [
                names.with_detail(choice.method, short_setting(choice.variant)),
                (names.overrides(study.drawn_overrides(run)) or "as configured") if run else "none",
                choice.seed,
                str(run.plan.trial) if run else text.MISSING,
                text.percent(choice.score),
                choice.trials,
                str(len(choice.left_out.split())),
            ]
        )
    rule = names.SELECTIONS[study.record.selection]
    table = ReportTable(
        "selected",
        f"The trial with the best {rule}, for each seed.",
        ["Method", "Values", "Seed", "Trial", "Score", "Trials compared", "Runs lacking"],
        rows,
        text_columns=2,
    )
    return Section(
        "Search",
        [
            f"Each seed selects its own trial, by {rule}, so the intervals cover the search.",
            Details("The selected trials", [table]),
        ],
    )
