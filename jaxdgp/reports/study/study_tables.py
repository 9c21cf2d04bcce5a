"""A study's tables of results: a row for each method and variant."""

import re
from collections.abc import Iterator, Mapping

from jaxdgp.reports import names
from jaxdgp.reports.estimate import cell, flagged_cell
from jaxdgp.reports.grid import ACCURACY, RANK, Arm, Grid, is_imbalanced, leakage, targets_in
from jaxdgp.reports.inference import LEVEL
from jaxdgp.reports.render import text
from jaxdgp.reports.render.tables import Cell, Table
from jaxdgp.reports.stored_study import StoredStudy
from jaxdgp.reports.study.findings import against_baseline
from jaxdgp.results.metrics import ATTRIBUTE_ATTACKS, attributes_in

_HEADLINE = {
    ACCURACY: "Target accuracy",
    RANK: "Mean rank",
    **{leakage(contrast): f"Attack, {contrast}" for contrast in names.CONTRASTS},
}
_MOST_TARGETS = 12


def _table(grid: Grid, name: str, caption: str, columns: Mapping[str, str]) -> Table | None:
    """The columns, by metric, that some arm has. None if there is none."""
    columns = {metric: title for metric, title in columns.items() if metric in grid.metrics}
    rows = [
        [grid.labels[arm], *(flagged_cell(grid.estimates[arm], metric) for metric in columns)]
        for arm in grid.arms
    ]
    return Table(name, caption, ["Method", *columns.values()], rows) if columns else None


def summary(grid: Grid) -> Table:
    columns = {metric: title for metric, title in _HEADLINE.items() if metric in grid.metrics}
    attacked = " The attack is the loss attack, and its chance level is 50."
    return Table(
        "summary",
        "Accuracies in percent, with 95% intervals."
        + attacked * any(metric.startswith("mi/") for metric in columns),
        ["Method", "Seeds", *columns.values()],
        [
            [grid.labels[a], str(grid.seed_count(a)), *(cell(grid.get(a, m), m) for m in columns)]
            for a in grid.arms
        ],
    )


def accuracy(grid: Grid) -> Iterator[Table | None]:
    splits = dict(names.SPLITS)
    targets = targets_in(grid.metrics)
    if len(targets) < 2:
        # Of a mean over domains left out in turn, which has no target of its own, it is the worst.
        splits["ood_worst"] = "" if targets else splits["ood_worst"]
    elif len(targets) <= _MOST_TARGETS:
        splits |= {f"ood/{name}": f"Target {name}" for name in targets}
    kinds = {"accuracy": "Accuracy"}
    if any(map(is_imbalanced, grid.estimates.values())):
        kinds |= {"balanced_accuracy": "Accuracy with each class weighted alike,", "auc": "AUC"}
    for kind, title in kinds.items():
        columns = {f"{kind}/{split}": label for split, label in splits.items() if label}
        yield _table(grid, kind, f"{title} in percent. {names.SPLITS_EXPLAINED}", columns)


def left_out(whole: Grid) -> Table:
    """Target accuracy with each domain left out in turn."""
    by_row: dict[Arm, dict[str, Arm]] = {}
    for arm in whole.arms:
        column = "Mean" if arm.setting == arm.variant else f"Target {arm.target}"
        by_row.setdefault(Arm(arm.method, arm.setting, ""), {})[column] = arm
    found = {column: None for row in by_row.values() for column in row}
    columns = sorted(found, key=lambda column: column == "Mean")
    labels = Grid({arm: {} for arm in by_row}, {}, {}).labels
    return Table(
        "left_out",
        "Accuracy in percent on each domain when it is left out of training. The mean is over "
        "the seeds that have every domain.",
        ["Method", *columns],
        [
            [labels[name]]
            + [cell(whole.get(row[c], ACCURACY) if c in row else None, ACCURACY) for c in columns]
            for name, row in by_row.items()
        ],
    )


def membership(grid: Grid, statistic: str) -> Iterator[Table | None]:
    for contrast, (meaning, _) in names.CONTRASTS.items():
        yield _table(
            grid,
            f"membership_{contrast}_{statistic.replace('@', '_')}",
            f"{meaning} (`{contrast}`). {names.STATISTICS[statistic]}",
            {f"mi/{contrast}/{name}/{statistic}": title for name, title in names.ATTACKS.items()},
        )


def attributes(grid: Grid) -> Iterator[Table | None]:
    stems: set[str] = set()
    for index, name in enumerate(attributes_in(grid.metrics)):
        columns = {f"ai/{name}/{kind}": title for kind, title in names.ATTRIBUTE_COLUMNS.items()}
        caption = f"Inference of `{name}`. {names.ATTRIBUTES_EXPLAINED}"
        even, uneven = f"ai/{name}/chance", f"ai/{name}/chance:unbalanced"
        if any(grid.value(a, uneven) - grid.value(a, even) > 0.01 for a in grid.having(uneven)):
            for kind, seen in ATTRIBUTE_ATTACKS.items():
                columns[f"ai/{name}/{kind}:unbalanced"] = f"Unbalanced, {seen}"
            columns[uneven] = "Commonest value"
        if name != "domain" and "accuracy/ood_permuted" in grid.metrics:
            columns |= {ACCURACY: "Target accuracy", "accuracy/ood_permuted": "Target, permuted"}
        stem = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:40]
        stem = f"{stem}-{index + 1}" if not stem or stem in stems else stem
        stems.add(stem)
        yield _table(grid, f"attribute_{stem}", caption, columns)


def others(grid: Grid) -> Table | None:
    metrics = [m for m in grid.metrics if not m.startswith(names.TABULATED)]
    columns = {metric: names.OTHERS.get(metric, metric) for metric in metrics}
    return _table(grid, "other", "Other measures.", columns)


def differences(study: StoredStudy) -> Table | None:
    grid = study.grid.headline
    tests = {m: found for m in _HEADLINE if (found := against_baseline(study, m))}

    def show(arm: Arm, metric: str) -> Cell:
        if (test := tests[metric].get(arm)) is None:
            return Cell(text.MISSING)
        return cell(test.estimate, metric, signed=True)._replace(strong=test.p < LEVEL)

    arms = [arm for arm in grid.arms if any(arm in found for found in tests.values())]
    caption = (
        "Each method minus ERM, seed by seed, in points and ranks, with 95% intervals. Bold "
        "differences stand after Holm's correction for the comparisons in their column."
    )
    if all(grid.seed_count(arm) < 2 for arm in arms):
        caption = "Each method minus ERM, in points and ranks. One seed gives no interval."
    rows = [[grid.labels[arm], *(show(arm, metric) for metric in tests)] for arm in arms]
    header = ["Method", *(_HEADLINE[metric] for metric in tests)]
    return Table("differences", caption, header, rows) if rows else None
