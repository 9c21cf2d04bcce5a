"""The report of one run."""

from collections.abc import Iterator

from jaxdgp import registry
from jaxdgp.errors import InputError
from jaxdgp.reports import names, provenance
from jaxdgp.reports.access import access_table
from jaxdgp.reports.attributes import attribute_findings, attribute_table
from jaxdgp.reports.canaries import canary_findings, canary_section
from jaxdgp.reports.render import panels, text
from jaxdgp.reports.render.estimates import cell, flagged_cell, spoken
from jaxdgp.reports.render.figures import Figure
from jaxdgp.reports.render.page import Bullets, Details, Findings, Section, write_page
from jaxdgp.reports.render.tables import ReportTable
from jaxdgp.reports.run.history import history_panels
from jaxdgp.reports.run.leakage import membership_findings, roc_figure
from jaxdgp.results.metrics import (
    ACCURACY,
    CHANCE_RANK,
    ECE,
    FOUND,
    HOLDOUT,
    PERMUTED,
    RANK,
    is_imbalanced,
    leakage,
    on_split,
    targets_in,
)
from jaxdgp.results.rows import Values
from jaxdgp.results.run import RunResults
from jaxdgp.storage import files

_RATES = {"sensitivity": "Sensitivity", "specificity": "Specificity", ECE: "Calibration error"}


def write_run_report(folder: files.PathLike) -> files.Path:
    """Draws a finished run's ``report.html`` from its stored results, and returns its path."""
    run = RunResults(files.as_path(folder))
    if run.record["status"] != "finished":
        raise InputError(
            f"The run in {run.folder} has no results yet: its status is '{run.record['status']}'. "
            "Run the command that made it again."
        )
    if run.record.get("fleet"):
        raise InputError(
            f"{run.folder} holds a fleet, which has no report of its own. Give its study's folder."
        )
    values = run.values
    method = names.method(registry.short_name(run.config["method"]["name"]))
    kept = run.record.get("kept")
    facts = [
        provenance.model_name(run),
        f"seed {run.config['seed']}",
        text.without_paths(run.record.get("variant", "")),
        f"model kept at epoch {kept['epoch']}" if kept and len(run.history) > 1 else "",
    ]
    notes = [text.without_paths(note) for note in run.record.get("notes", ())]
    leaks = [*membership_findings(values), *canary_findings(values)]
    findings = [
        *(leaks if FOUND in values else ()),
        *_accuracy_findings(values),
        *(() if FOUND in values else leaks),
        *attribute_findings(values),
    ]
    sections = [
        Section(
            "Findings",
            [
                Findings(findings),
                "Brackets hold 95% intervals over examples, for this one model. Another seed "
                "gives another model: compare methods with `jaxdgp study`.",
                roc_figure(run),
                _figure(run, values),
            ],
        ),
        Section("Notes", [Bullets(notes) if notes else None]),
        Section("Accuracy", [_accuracy_table(values), _other_table(values)]),
        _membership_section(values),
        canary_section(values),
        Section("Attribute inference", [attribute_table(values)]),
        provenance.data_section([run]),
        provenance.config_section(run.config, [run]),
    ]
    title = f"{method} on {run.dataset['title']}"
    return write_page(run.folder, title, " \N{MIDDLE DOT} ".join(filter(None, facts)), sections)


def _accuracy_findings(values: Values) -> Iterator[tuple[str, str]]:
    if ACCURACY in values:
        detail = []
        if holdout := values.get(HOLDOUT):
            detail.append(f"On unseen examples of the source domains it is {spoken(holdout)}.")
        if len(targets := targets_in(values)) > 1:
            worst = min(targets, key=lambda name: values[targets[name]].value)
            detail.append(f"The worst target, {worst}, scores {spoken(values[targets[worst]])}.")
        if is_imbalanced(values) and (balanced := values.get(on_split("ood", "balanced_accuracy"))):
            detail.append(f"With each class weighted alike, targets score {spoken(balanced)}.")
        if permuted := values.get(PERMUTED):
            detail.append(f"With the spurious attribute permuted, they score {spoken(permuted)}.")
        yield f"Accuracy on the target domains is {spoken(values[ACCURACY])}.", " ".join(detail)
    elif holdout := values.get(HOLDOUT):
        yield (
            f"Accuracy on unseen examples of the source domains is {spoken(holdout)}.",
            "No domain was left out, so this says nothing of a new one.",
        )
    if RANK in values and CHANCE_RANK in values:
        chance = text.number(values[CHANCE_RANK].value)
        yield (
            f"Mean rank is {spoken(values[RANK], '')}.",
            f"It is 1 if an object's views get the most similar outputs, and {chance} by chance.",
        )


def _figure(run: RunResults, values: Values) -> Figure | None:
    found = history_panels({"": [run.history]})
    caption = "The curves go on past the model that was kept." if found else ""
    contrasts = [name for name in names.CONTRASTS if leakage(name) in values]
    if contrasts:
        attack = panels.dots(
            "Membership",
            contrasts,
            {"": [values[leakage(name)] for name in contrasts]},
            subtitle="the loss attack on each contrast",
            axis="Attack accuracy (%)",
            reference=0.5,
            height=1.9,
        )
        found = [attack, *found]
        caption = f"The contrasts do not add up: read them side by side. {caption}"
    return Figure("run", caption, found) if found else None


def _accuracy_table(values: Values) -> ReportTable:
    kinds = {"accuracy": "Accuracy"}
    if is_imbalanced(values):
        kinds |= {"balanced_accuracy": "Balanced accuracy", "auc": "AUC"}
    kinds |= {kind: title for kind, title in _RATES.items() if on_split("train", kind) in values}
    splits = dict(names.SPLITS)
    if len(targets := targets_in(values)) > 1:
        splits |= {f"ood/{name}": f"Target {name}" for name in targets}
    else:
        del splits["ood_worst"]
    return ReportTable(
        "accuracy",
        f"In percent. {names.SPLITS_EXPLAINED}",
        ["Examples", *kinds.values()],
        [
            [label, *(flagged_cell(values, on_split(split, kind)) for kind in kinds)]
            for split, label in splits.items()
            if on_split(split) in values
        ],
    )


def _other_table(values: Values) -> ReportTable | None:
    rows = [[names.OTHERS.get(m, m), cell(values[m], m)] for m in values if m.is_other]
    return ReportTable("other", "Other measures.", ["Measure", "Value"], rows) if rows else None


def _membership_section(values: Values) -> Section | None:
    contrasts = [name for name in names.CONTRASTS if leakage(name) in values]
    if not contrasts:
        return None

    def table(statistic: str, caption: str) -> ReportTable:
        rows = [
            [
                title,
                *(flagged_cell(values, leakage(c, a, statistic)) for c in contrasts),
            ]
            for a, title in names.attacks(m for m in values if m.statistic == statistic).items()
        ]
        return ReportTable(statistic.replace("@", "_"), caption, ["Attack", *contrasts], rows)

    first, *rest = (table(*item) for item in names.STATISTICS.items())
    return Section(
        "Membership inference",
        [
            Bullets([names.explain_contrast(name) for name in contrasts]),
            access_table({"": (values, list(values))}),
            first,
            Details("AUC and true-positive rates", rest),
        ],
    )
