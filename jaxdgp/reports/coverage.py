"""What a study's results leave out or assume: unfinished runs, selection and notes."""

from collections import Counter
from collections.abc import Iterator

from jaxdgp.reports import names, text
from jaxdgp.reports.grid import Arm, short_setting
from jaxdgp.reports.page import Bullets, Details, Notice, Section
from jaxdgp.reports.stored_study import StoredStudy
from jaxdgp.reports.tables import Table

_MOST_OPEN_ROWS = 15


def notices(study: StoredStudy) -> Iterator[Notice]:
    """What a reader must know before the findings."""
    statuses = Counter(row["status"] for row in study.standings if row["status"] != "finished")
    if statuses:
        yield Notice(
            f"No results for {statuses.total()} of {text.count(len(study.standings), 'run')}.",
            f"By status: {text.listing(f'{n} {status}' for status, n in statuses.items())}. They "
            "are in no mean, and are listed under Unfinished runs.",
        )
    if study.is_oracle:
        yield Notice(
            names.ORACLE_WARNING,
            "Nobody has that accuracy before deployment, so these results are an upper bound, "
            "and no estimate of how a method would do.",
        )
    grid = study.grid.headline
    compared = {(arm.method, arm.setting) for arm in grid.arms}
    lacking = {a.method: None for a in study.grid.arms if (a.method, a.setting) not in compared}
    if lacking:
        yield Notice(
            f"Not compared in full: {text.listing(map(names.method, lacking))}.",
            "A mean over the domains needs a seed that has finished all of them.",
        )


def intervals_explained(study: StoredStudy) -> str:
    grid = study.grid.headline
    counts = {grid.seed_count(arm) for arm in grid.arms}
    single = "covers the choice of examples only, and not the luck of training"
    if counts == {1}:
        return (
            f"With one seed, an interval {single}, so no method is named a winner. "
            "Add seeds with `--config.seeds=0,1,2`: finished runs are kept."
        )
    return (
        "Intervals are Student's 95% intervals over seeds. Methods are compared seed by seed, "
        "with allowance for the number of comparisons."
        + (f" Where a method has one seed, its interval {single}." if 1 in counts else "")
    )


def unfinished_section(study: StoredStudy) -> Section | None:
    rows = [row for row in study.standings if row["status"] != "finished"]
    if not rows:
        return None
    # An error can quote a row or a file name, and so name a person.
    quotable = bool(study.finished) and all(r.stored.shows_examples for r in study.finished)
    table = Table(
        "unfinished",
        "Runs without results. Run the study's command again to retry them.",
        ["Method", "Variant", "Seed", "Status", "Cause"],
        [
            [
                names.method(row["method"]),
                short_setting(row["variant"]),
                row["seed"],
                row["status"],
                row["error"] and (text.without_paths(row["error"]) if quotable else "see runs.csv"),
            ]
            for row in rows
        ],
        text_columns=5,
    )
    folded = Details(text.count(len(rows), "run"), [table])
    return Section("Unfinished runs", [folded if len(rows) > _MOST_OPEN_ROWS else table])


def search_section(study: StoredStudy) -> Section | None:
    if not study.choices:
        return None
    by_name = {run.entry["name"]: run for run in study.finished}
    rows = []
    for choice in study.choices:
        run = by_name.get(choice["run"])
        variant = short_setting(choice["variant"])
        rows.append(
            [
                names.method(choice["method"]) + (f" ({variant})" if variant else ""),
                (study.describe_trial(run) or "as configured") if run else "none",
                choice["seed"],
                str(run.entry["trial"]) if run else text.MISSING,
                text.percent(float(choice["score"])) if choice["score"] else text.MISSING,
                choice["trials"],
                str(len(choice["left_out"].split())),
            ]
        )
    rule = names.SELECTIONS[study.record["selection"]]
    table = Table(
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


def notes_section(study: StoredStudy) -> Section:
    """The study's notes and its runs', each once, with the methods or variants that it concerns."""
    concerned: dict[str, dict[Arm, None]] = {}
    for run in study.selected:
        for note in run.stored.record.get("notes", ()):
            concerned.setdefault(note, {})[run.arm] = None
    notes = [*study.record.get("notes", ())]
    for note, arms in concerned.items():
        others = {run.arm.method for run in study.selected if run.arm not in arms}
        who = (study.grid.labels[a] if a.method in others else names.method(a.method) for a in arms)
        notes.append(f"{text.listing(dict.fromkeys(who), 4)}: {note}" if others else note)
    notes = [text.without_paths(note) for note in notes]
    first, rest = notes[:_MOST_OPEN_ROWS], notes[_MOST_OPEN_ROWS:]
    return Section(
        "Notes",
        [
            Bullets(first) if first else None,
            Details(f"{len(rest)} more", [Bullets(rest)]) if rest else None,
        ],
    )
