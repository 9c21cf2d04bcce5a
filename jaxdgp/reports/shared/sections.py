"""The sections and tables that are the same for one model and for many."""

from collections.abc import Iterable, Mapping, Sequence

from jaxdgp.config.attacks import BEST_BY_ACCESS
from jaxdgp.reports import names
from jaxdgp.reports.render import panels
from jaxdgp.reports.render.estimates import flagged_cell
from jaxdgp.reports.render.figures import Figure
from jaxdgp.reports.render.page import Block, Bullets, Details, Findings, Section
from jaxdgp.reports.render.tables import ReportTable
from jaxdgp.reports.shared import findings
from jaxdgp.results.means import Means
from jaxdgp.results.metrics import (
    ATTRIBUTE_ATTACKS,
    ECE,
    WON_BY,
    Metric,
    attributes_in,
    inference,
    is_imbalanced,
    leakage,
    on_split,
    targets_in,
)

_SPLITS = {
    "train": "Training",
    "val": "Validation",
    "holdout": "Holdout",
    "ood": "Target",
    "ood_worst": "Worst target",
    "ood_permuted": "Target, permuted",
}


def _table(
    means: Means,
    name: str,
    caption: str,
    header: Sequence[str],
    parts: Mapping[str, Sequence[Metric]],
) -> ReportTable | None:
    """For each part, a row of its metrics for each model. Empty rows and columns are left out."""
    known, labels = set(means.metrics), names.labels(means)
    columns = [at for at in range(len(header) - 1) if any(m[at] in known for m in parts.values())]
    rows = [
        [part, label, *(flagged_cell(means.estimates[key], metrics[at]) for at in columns)]
        for part, metrics in parts.items()
        for key, label in labels.items()
        if any(metric in means.estimates[key] for metric in metrics)
    ]
    titles = [header[0], "Method", *(header[1 + at] for at in columns)]
    return _naming_methods(means, ReportTable(name, caption, titles, rows, 2), 1)


def _naming_methods(means: Means, table: ReportTable, at: int) -> ReportTable | None:
    """The table, less its column of methods if there is only one. None if it has no rows."""
    if len(means.candidates) > 1 or not table.rows:
        return table if table.rows else None
    header = [*table.header[:at], *table.header[at + 1 :]]
    rows = [[*row[:at], *row[at + 1 :]] for row in table.rows]
    return ReportTable(table.name, table.caption, header, rows, table.text_columns - 1)


def accuracy_table(means: Means) -> ReportTable | None:
    splits, targets = dict(_SPLITS), targets_in(means.metrics)
    if len(targets) == 1:
        del splits["ood_worst"]
    else:
        splits |= {f"ood/{name}": f"Target {name}" for name in targets}
    kinds = {"accuracy": "Accuracy"}
    if any(map(is_imbalanced, means.estimates.values())):
        kinds |= {"balanced_accuracy": "Balanced accuracy", "auc": "AUC"}
    kinds |= {"sensitivity": "Sensitivity", "specificity": "Specificity", ECE: "Calibration error"}
    caption = (
        "In percent. Training, validation and holdout examples are of the source domains; the "
        "holdout is used for neither training nor selection."
    )
    parts = {title: [on_split(split, kind) for split in splits] for kind, title in kinds.items()}
    return _table(means, "accuracy", caption, ["Measure", *splits.values()], parts)


def other_table(means: Means) -> ReportTable | None:
    parts = {names.OTHERS.get(m, m): [m] for m in means.metrics if m.is_other and not m.slice}
    return _table(means, "other", "Other measures.", ["Measure", "Value"], parts)


def attack_table(means: Means, contrast: str, title: str) -> ReportTable | None:
    """Every attack on a contrast."""
    parts = {
        names.attack(attack): [leakage(contrast, attack, each) for each in names.STATISTICS]
        for attack in names.attacks(means.metrics, contrast)
    }
    caption = (
        f"{title} (`{contrast}`), in percent with 95% intervals. Guessing gives an accuracy and an "
        "AUC of 50. 'Found at 1%' is the share of members found while 1% of the others are wrongly "
        f"named, so guessing finds 1. {names.FLAGGED}"
    )
    header = ["Attack", *names.STATISTICS.values()]
    return _table(means, f"attacks_{contrast}", caption, header, parts)


def access_table(means: Means, contrast: str = "iid") -> ReportTable | None:
    """What each kind of access to a model gives away."""
    rows = []
    for key, label in names.labels(means).items():
        # A mean over targets lacks the winners that they do not share.
        own = (each for at, each in means.all_draws.items() if key in (at, at.over_targets))
        whole = [metric for each in own for metric in each if not metric.slice]
        for access, best in BEST_BY_ACCESS.items():
            found, auc = (leakage(contrast, best, each) for each in ("tpr@0.01", "auc"))
            if found in means.estimates[key]:
                won = _winners(whole, leakage(contrast, best, WON_BY))
                figures = (flagged_cell(means.estimates[key], each) for each in (found, auc))
                rows.append([label, names.ACCESS[access].capitalize(), won, *figures])
    caption = (
        f"What each kind of access gives away on `{contrast}`, in percent: the members found at 1% "
        "false positives, and the AUC. Rounded outputs are probabilities with two decimals. Each "
        "attacker may use all that those above it use. The attack is picked on one half of the "
        f"records and scored on the other. {names.FLAGGED}"
    )
    header = ["Method", "The attacker has", "Attack", "Found at 1%", "AUC"]
    return _naming_methods(means, ReportTable("access", caption, header, rows, 3), 0)


def _winners(metrics: Iterable[Metric], prefix: str) -> str:
    won = {each.removeprefix(prefix): None for each in metrics if each.startswith(prefix)}
    return " or ".join(map(names.attack, won))


def membership_section(means: Means, *figures: Block | None) -> Section | None:
    contrasts = {c: words for c, words in names.CONTRASTS.items() if leakage(c) in means.metrics}
    if not contrasts:
        return None
    labels = list(names.labels(means).values())
    series = {
        f"{name}: {title}": means.column(leakage(name)) for name, (title, _) in contrasts.items()
    }
    panel = panels.dots("The loss attack", labels, series, axis="Accuracy (%)", reference=0.5)
    caption = "The loss attack on each contrast, with 95% intervals. The contrasts do not add up."
    tables = [attack_table(means, name, title) for name, (title, _) in contrasts.items()]
    return Section(
        "Membership inference",
        [
            "The attacker has a labelled example, and must say which of two sets it came from.",
            access_table(means),
            *figures,
            "The papers use the loss attack, which is weak, on `ood`. The others are its controls.",
            Bullets([names.explain_contrast(name) for name in contrasts]),
            Findings(list(findings.loss_attack(means))),
            Figure("contrasts", caption, [panel]),
            Details("Every attack", tables),
        ],
    )


def canary_section(means: Means) -> Section | None:
    table = attack_table(means, "canary", "Canaries that were trained on, against the others")
    explained = (
        "Canaries are records with a wrong label, each trained on by the toss of a coin. A model "
        "can fit one only by memorising it, so they stand in for the records that averages hide."
    )
    return Section("Canaries", [explained, table]) if table else None


def attribute_section(means: Means) -> Section | None:
    columns = {kind: f"From {seen}" for kind, seen in ATTRIBUTE_ATTACKS.items()}
    columns |= {"baseline": "From the label", "chance": "Chance"}
    parts = {
        name + suffix: [inference(name, kind, part) for kind in columns]
        for name in attributes_in(means.metrics)
        for suffix, part in (("", ""), (", unbalanced", "unbalanced"))
    }
    caption = (
        "Accuracy in percent of attackers who see the model's probabilities, its logits, or only "
        "the true label. Each value of the attribute counts alike, except where marked unbalanced."
    )
    table = _table(means, "attributes", caption, ["Attribute", *columns.values()], parts)
    if table is None:
        return None
    whom = "This concerns anyone whom a model is run on, whether or not it was trained on them."
    return Section("Attribute inference", [whom, Findings(list(findings.attributes(means))), table])
