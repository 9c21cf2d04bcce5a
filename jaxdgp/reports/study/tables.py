"""A study's tables of results: a row for each method and variant."""

import re
from collections.abc import Iterator, Mapping

from jaxdgp.reports import names
from jaxdgp.reports.access import access_table
from jaxdgp.reports.canaries import GAUSSIAN, ONE_RUN, STATISTICS
from jaxdgp.reports.papers import BASELINE
from jaxdgp.reports.render import text
from jaxdgp.reports.render.estimates import cell, flagged_cell
from jaxdgp.reports.render.tables import Cell, ReportTable
from jaxdgp.reports.study.contests import against_baseline
from jaxdgp.reports.study.phrases import counted
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import (
    ACCURACY,
    ATTRIBUTE_ATTACKS,
    FOUND,
    PERMUTED,
    RANK,
    Metric,
    attributes_in,
    inference,
    is_imbalanced,
    leakage,
    on_split,
    targets_in,
)
from jaxdgp.results.statistics.verdicts import judge
from jaxdgp.results.study import StudyResults

_HEADLINE = {
    ACCURACY: "Target accuracy",
    FOUND: "Found at 1%, iid",
    RANK: "Mean rank",
    **{leakage(contrast): f"Attack, {contrast}" for contrast in names.CONTRASTS},
}
_MOST_TARGETS = 12


def _table(
    means: Means, name: str, caption: str, columns: Mapping[Metric, str]
) -> ReportTable | None:
    """The columns, by metric, that some candidate has. None if there is none."""
    columns = {metric: title for metric, title in columns.items() if metric in means.metrics}
    rows = [
        [label, *(flagged_cell(means.estimates[key], metric) for metric in columns)]
        for key, label in names.labels(means).items()
    ]
    return ReportTable(name, caption, ["Method", *columns.values()], rows) if columns else None


def summary(means: Means) -> ReportTable:
    columns = {metric: title for metric, title in _HEADLINE.items() if metric in means.metrics}
    caption = "Accuracies in percent, with 95% intervals."
    if any(metric.attack for metric in columns):
        caption += " The attack is the loss attack, and its chance level is 50."
    if FOUND in columns:
        caption += f" Found: by the best attack. {names.STATISTICS[FOUND.statistic]}"
    rows = []
    for key, label in names.labels(means).items():
        cells = (flagged_cell(means.estimates[key], metric) for metric in columns)
        rows.append([label, text.extent(means.seed_counts(key, columns)), *cells])
    return ReportTable(
        "summary", caption, ["Method", counted(means).title(), *columns.values()], rows
    )


def accuracy(means: Means) -> Iterator[ReportTable | None]:
    splits = dict(names.SPLITS)
    targets = targets_in(means.metrics)
    if len(targets) < 2:
        # Of a mean over domains left out in turn, which has no target of its own, it is the worst.
        splits["ood_worst"] = "" if targets else splits["ood_worst"]
    elif len(targets) <= _MOST_TARGETS:
        splits |= {f"ood/{name}": f"Target {name}" for name in targets}
    kinds = {"accuracy": "Accuracy"}
    if any(map(is_imbalanced, means.estimates.values())):
        kinds |= {"balanced_accuracy": "Accuracy with each class weighted alike,", "auc": "AUC"}
    for kind, title in kinds.items():
        columns = {on_split(split, kind): label for split, label in splits.items() if label}
        yield _table(means, kind, f"{title} in percent. {names.SPLITS_EXPLAINED}", columns)


def access(study: StudyResults) -> ReportTable | None:
    means, models = study.means.headline, {}
    for key, label in names.labels(means).items():
        own = (study.means.estimates[run.candidate] for run in study.runs_of(key))
        models[label] = means.estimates[key], [metric for each in own for metric in each]
    return access_table(models)


def membership(means: Means, statistic: str) -> Iterator[ReportTable | None]:
    attacks = names.attacks(means.metrics)
    for contrast, (meaning, _) in names.CONTRASTS.items():
        columns = {leakage(contrast, name, statistic): title for name, title in attacks.items()}
        stem = f"membership_{contrast}_{statistic.replace('@', '_')}"
        caption = f"{meaning} (`{contrast}`). {names.STATISTICS[statistic]}"
        yield _table(means, stem, caption, columns)


def canaries(means: Means) -> ReportTable | None:
    made = [a for a in ("lira", "loss") if leakage("canary", a, "auc") in means.metrics]
    columns = {
        leakage("canary", attack, statistic): f"{names.attack(attack)}: {title}"
        for attack in made
        for statistic, title in STATISTICS.items()
    }
    caption = (
        "Canaries that were trained on against those that were not (`canary`), in percent, and the "
        f"mean of the models' lower bounds on epsilon. {names.FLAG} marks a rate that rests on too "
        "few canaries to trust."
    )
    bounds = {ONE_RUN: "Epsilon is at least", GAUSSIAN: "If the noise is Gaussian"}
    return _table(means, "canaries", caption, columns | bounds)


def attributes(means: Means) -> Iterator[ReportTable | None]:
    stems: set[str] = set()
    for index, name in enumerate(attributes_in(means.metrics)):
        columns = {inference(name, kind): title for kind, title in names.ATTRIBUTE_COLUMNS.items()}
        caption = f"Inference of `{name}`. {names.ATTRIBUTES_EXPLAINED}"
        even, uneven = inference(name, "chance"), inference(name, "chance", "unbalanced")
        if any(means.value(a, uneven) - means.value(a, even) > 0.01 for a in means.having(uneven)):
            for kind, seen in ATTRIBUTE_ATTACKS.items():
                columns[inference(name, kind, "unbalanced")] = f"Unbalanced, {seen}"
            columns[uneven] = "Commonest value"
        if name != "domain" and PERMUTED in means.metrics:
            columns |= {ACCURACY: "Target accuracy", PERMUTED: "Target, permuted"}
        stem = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:40]
        stem = f"{stem}-{index + 1}" if not stem or stem in stems else stem
        stems.add(stem)
        yield _table(means, f"attribute_{stem}", caption, columns)


def others(means: Means) -> ReportTable | None:
    columns = {m: names.OTHERS.get(m, m) for m in means.metrics if m.is_other and not m.slice}
    return _table(means, "other", "Other measures.", columns)


def differences(study: StudyResults) -> ReportTable | None:
    means = study.means.headline
    tests = {m: found for m in _HEADLINE if (found := against_baseline(study, m))}
    verdicts = {metric: judge(found) for metric, found in tests.items()}
    baseline = names.method(BASELINE)

    def show(candidate: Candidate, metric: Metric) -> Cell:
        if (test := tests[metric].get(candidate)) is None:
            return Cell(text.MISSING)
        real = verdicts[metric][candidate] in ("higher", "lower")
        return cell(test.estimate, metric, signed=True)._replace(strong=real)

    listed = [key for key in means.candidates if any(key in found for found in tests.values())]
    caption = (
        f"Each method minus {baseline}, in points and ranks, with 95% intervals. "
        "Bold differences stand after Holm's correction for the comparisons in their column, and "
        "are not within the margin of what is too small to matter."
    )
    if all(means.seed_count(key) < 2 for key in listed):
        caption = f"Each method minus {baseline}, in points and ranks. One seed gives no interval."
    rows = [[names.labels(means)[key], *(show(key, metric) for metric in tests)] for key in listed]
    header = ["Method", *(_HEADLINE[metric] for metric in tests)]
    return ReportTable("differences", caption, header, rows) if rows else None
