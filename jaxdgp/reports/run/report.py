"""The report of one run."""

from collections.abc import Iterator

from jaxdgp import registry
from jaxdgp.config.attacks import BEST_BY_ACCESS
from jaxdgp.errors import InputError
from jaxdgp.reports import names, provenance
from jaxdgp.reports.render import roc, text
from jaxdgp.reports.render.estimates import spoken
from jaxdgp.reports.render.figures import Figure, style
from jaxdgp.reports.render.page import Bullets, Finding, Section, opening, write_page
from jaxdgp.reports.shared import findings, sections
from jaxdgp.reports.shared.figures import accuracy_figure, training_figure
from jaxdgp.reports.shared.phrases import accuracy_caveats
from jaxdgp.results.curves import RATES, read_curves
from jaxdgp.results.means import Means
from jaxdgp.results.metrics import ACCURACY, CHANCE_RANK, FOUND, HOLDOUT, RANK, targets_in
from jaxdgp.results.rows import Values
from jaxdgp.results.run import RunResults
from jaxdgp.storage import files

_STRONGER = "`--config.attacks.reference_models=8` adds them without training this model again."
_INTERVALS = (
    "Brackets hold 95% intervals over examples, for this one model. Another seed gives another "
    "model: compare methods with `jaxdgp study`."
)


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
    method, values = registry.short_name(run.config["method"]["name"]), run.values
    means, kept = Means.of_model(values, method), run.record.get("kept")
    facts = [
        provenance.model_name(run),
        f"seed {run.config['seed']}",
        text.without_paths(run.record.get("variant", "")),
        f"model kept at epoch {kept['epoch']}" if kept and len(run.history) > 1 else "",
    ]
    first = [findings.membership(means, _STRONGER), *_accuracy(means, values)]
    found = [
        *(first if FOUND in values else first[::-1]),
        *findings.canaries(values),
        *findings.proofs(means),
        *findings.further_access(means, *names.BEYOND_OUTPUTS),
        *_stability(values),
    ]
    curves = training_figure({"": [run.history]}, "The curves go on past the model that was kept.")
    shown = [
        Section("Findings", [*opening(_roc(run) or accuracy_figure(means), found), _INTERVALS]),
        Section("Notes", [Bullets([*map(text.without_paths, run.record.get("notes", ()))])]),
        Section("Accuracy", [sections.accuracy_table(means), sections.other_table(means), curves]),
        sections.membership_section(means),
        sections.canary_section(means),
        sections.attribute_section(means),
        provenance.data_section([run]),
        provenance.config_section(run.config, [run]),
    ]
    title = f"{names.method(method)} on {run.dataset['title']}"
    return write_page(run.folder, title, " \N{MIDDLE DOT} ".join(filter(None, facts)), shown)


def _accuracy(means: Means, values: Values) -> Iterator[Finding]:
    holdout = values.get(HOLDOUT)
    if ACCURACY in values:
        detail = accuracy_caveats(means)
        if holdout:
            detail += f" On unseen examples of the source domains it is {spoken(holdout)}."
        if len(targets := targets_in(values)) > 1:
            worst = min(targets, key=lambda name: values[targets[name]].value)
            detail += f" The worst target, {worst}, scores {spoken(values[targets[worst]])}."
        yield f"Accuracy on the target domains is {spoken(values[ACCURACY])}.", detail.strip()
    elif holdout:
        yield (
            f"Accuracy on unseen examples of the source domains is {spoken(holdout)}.",
            "No domain was left out, so this says nothing of a new one.",
        )


def _stability(values: Values) -> Iterator[Finding]:
    if RANK in values and CHANCE_RANK in values:
        chance = text.number(values[CHANCE_RANK].value)
        yield (
            f"Mean rank is {spoken(values[RANK], '')}.",
            f"It is 1 if an object's views get the most similar outputs, and {chance} by chance.",
        )


def _roc(run: RunResults) -> Figure | None:
    stored = {a: c for a, c in read_curves(run.folder).items() if a not in BEST_BY_ACCESS.values()}
    if not stored:
        return None
    curves = {names.attack(attack): (RATES, each.tpr) for attack, each in stored.items()}
    styles = {name: style(index) for index, name in enumerate(curves)}
    others = max(each.others for each in stored.values())
    panel = roc.roc_panel(*names.CONTRASTS["iid"], curves, styles, others)
    return Figure("roc", roc.EXPLAINED, [panel])
