"""The report of one run."""

from collections.abc import Iterator, Mapping

from jaxdgp import registry
from jaxdgp.errors import InputError
from jaxdgp.reports import names, provenance
from jaxdgp.reports.attributes import attribute_findings, attribute_table
from jaxdgp.reports.estimate import Estimate, cell, flagged_cell, spoken
from jaxdgp.reports.grid import ACCURACY, RANK, estimates_of, is_imbalanced, leakage, targets_in
from jaxdgp.reports.render import panels, text
from jaxdgp.reports.render.figures import Figure
from jaxdgp.reports.render.page import Bullets, Details, Findings, Section, write_page
from jaxdgp.reports.render.tables import Table
from jaxdgp.reports.run.history import history_panels
from jaxdgp.reports.stored import StoredRun
from jaxdgp.results.rows import read_results
from jaxdgp.storage import files

Values = Mapping[str, Estimate]


def write_run_report(folder: files.PathLike) -> files.Path:
    """Draws a finished run's ``report.html`` from its stored results, and returns its path."""
    run = StoredRun(files.as_path(folder))
    if run.record["status"] != "finished":
        raise InputError(
            f"The run in {run.folder} has no results yet: its status is '{run.record['status']}'. "
            "Run the command that made it again."
        )
    values = estimates_of(read_results(run.folder / "results.csv"))
    method = names.method(registry.short_name(run.config["method"]["name"]))
    kept = run.record.get("kept")
    facts = [
        provenance.model_name(run),
        f"seed {run.config['seed']}",
        text.without_paths(run.record.get("variant", "")),
        f"model kept at epoch {kept['epoch']}" if kept else "",
    ]
    notes = [text.without_paths(note) for note in run.record.get("notes", ())]
    findings = [
        *_accuracy_findings(values),
        *_membership_findings(values),
        *attribute_findings(values),
    ]
    sections = [
        Section(
            "Findings",
            [
                Findings(findings),
                "Brackets hold 95% intervals over examples, for this one model. Another seed "
                "gives another model: compare methods with `jaxdgp study`.",
                _figure(run, values),
            ],
        ),
        Section("Notes", [Bullets(notes) if notes else None]),
        Section("Accuracy", [_accuracy_table(values), _other_table(values)]),
        _membership_section(values),
        Section("Attribute inference", [attribute_table(values)]),
        provenance.data_section([run]),
        provenance.config_section(run.config, [run]),
    ]
    title = f"{method} on {run.dataset['title']}"
    return write_page(run.folder, title, " \N{MIDDLE DOT} ".join(filter(None, facts)), sections)


def _accuracy_findings(values: Values) -> Iterator[tuple[str, str]]:
    if ACCURACY in values:
        detail = []
        if holdout := values.get("accuracy/holdout"):
            detail.append(f"On unseen examples of the source domains it is {spoken(holdout)}.")
        if len(targets := targets_in(values)) > 1:
            worst = min(targets, key=lambda name: values[f"{ACCURACY}/{name}"].value)
            detail.append(
                f"The worst target, {worst}, scores {spoken(values[f'{ACCURACY}/{worst}'])}."
            )
        if is_imbalanced(values) and (balanced := values.get("balanced_accuracy/ood")):
            detail.append(f"With each class weighted alike, targets score {spoken(balanced)}.")
        if permuted := values.get("accuracy/ood_permuted"):
            detail.append(f"With the spurious attribute permuted, they score {spoken(permuted)}.")
        yield f"Accuracy on the target domains is {spoken(values[ACCURACY])}.", " ".join(detail)
    if RANK in values and "match/chance_rank" in values:
        chance = text.number(values["match/chance_rank"].value)
        yield (
            f"Mean rank is {spoken(values[RANK], '')}.",
            f"It is 1 if an object's views get the most similar outputs, and {chance} by chance.",
        )


def _membership_findings(values: Values) -> Iterator[tuple[str, str]]:
    ood, iid, shift = (values.get(leakage(contrast)) for contrast in names.CONTRASTS)
    if not (ood or iid or shift):
        yield "Membership was not attacked.", "This report says nothing of what the model leaks."
    if iid:
        score = (
            "It tells training examples from unseen ones of the same domains with accuracy "
            f"{spoken(iid)}; chance is 50%."
        )
        if iid.above(0.5):
            yield "The loss attack detects memorisation.", score
        else:
            yield "The loss attack detects no memorisation.", f"{score} A stronger attack may."
    if ood:
        score = f"Against target examples, as in the papers, the attack scores {spoken(ood)}."
        if not shift:
            yield "Shift could not be measured alone.", f"{score} That includes any shift."
            return
        control = f"Between two sets that were never trained on, it scores {spoken(shift)}."
        verdict = "Shift alone fools the attack." if shift.above(0.5) else "No shift is detected."
        yield verdict, f"{score} {control}"


def _figure(run: StoredRun, values: Values) -> Figure | None:
    found = history_panels({"": [run.history]})
    caption = "The curves show every epoch, also those after the kept one." if found else ""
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


def _accuracy_table(values: Values) -> Table:
    kinds = {"accuracy": "Accuracy"}
    if is_imbalanced(values):
        kinds |= {"balanced_accuracy": "Balanced accuracy", "auc": "AUC"}
    splits = dict(names.SPLITS)
    if len(targets := targets_in(values)) > 1:
        splits |= {f"ood/{name}": f"Target {name}" for name in targets}
    else:
        del splits["ood_worst"]
    return Table(
        "accuracy",
        f"In percent. {names.SPLITS_EXPLAINED}",
        ["Examples", *kinds.values()],
        [
            [label, *(cell(values.get(f"{kind}/{split}"), f"{kind}/") for kind in kinds)]
            for split, label in splits.items()
            if f"accuracy/{split}" in values
        ],
    )


def _other_table(values: Values) -> Table | None:
    rows = [
        [names.OTHERS.get(m, m), cell(values[m], m)]
        for m in values
        if not m.startswith(names.TABULATED)
    ]
    return Table("other", "Other measures.", ["Measure", "Value"], rows) if rows else None


def _membership_section(values: Values) -> Section | None:
    contrasts = [name for name in names.CONTRASTS if leakage(name) in values]
    if not contrasts:
        return None
    attacks = [a for a in names.ATTACKS if any(leakage(c, a) in values for c in contrasts)]

    def table(statistic: str, caption: str) -> Table:
        rows = [
            [
                names.ATTACKS[a],
                *(flagged_cell(values, f"mi/{c}/{a}/{statistic}") for c in contrasts),
            ]
            for a in attacks
        ]
        return Table(statistic.replace("@", "_"), caption, ["Attack", *contrasts], rows)

    first, *rest = (table(*item) for item in names.STATISTICS.items())
    return Section(
        "Membership inference",
        [
            Bullets([names.explain_contrast(name) for name in contrasts]),
            first,
            Details("AUC and true-positive rates", rest),
        ],
    )
