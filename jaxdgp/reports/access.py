"""The table of what each kind of access to a model gives away."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from jaxdgp.config.attacks import BEST_BY_ACCESS
from jaxdgp.reports import names
from jaxdgp.reports.render.estimates import flagged_cell, spoken
from jaxdgp.reports.render.tables import ReportTable
from jaxdgp.results.metrics import WON_BY, Metric, leakage
from jaxdgp.results.rows import Values

_ACCESSES = {
    "rounded": "Rounded outputs",
    "outputs": "Outputs",
    "views": "Several views",
    "weights": "The weights",
}
_ATTACKERS = {
    "views": "who queries several views of a record",
    "weights": "who holds the weights",
}
_CAPTION = (
    "What each kind of access gives away on `{}`, in percent: the members found at 1% false "
    "positives, where chance is 1, and the AUC. Rounded outputs are probabilities with two "
    "decimals. Each attacker may use all that those above it use. The attack is picked on one half "
    f"of the records and scored on the other. {names.FLAGGED}"
)


def access_table(
    models: Mapping[str, tuple[Values, Sequence[Metric]]], contrast: str = "iid"
) -> ReportTable | None:
    """``models`` has, by a name, the figures and all the metrics that they are means of."""
    named = len(models) > 1
    rows = []
    for name, (values, metrics) in models.items():
        for access, title in BEST_BY_ACCESS.items():
            found, auc = (leakage(contrast, title, each) for each in ("tpr@0.01", "auc"))
            if found in values:
                words = [_ACCESSES[access], _winners(metrics, leakage(contrast, title, WON_BY))]
                figures = [flagged_cell(values, each) for each in (found, auc)]
                rows.append([*([name] if named else []), *words, *figures])
    header = [*(["Method"] if named else []), "The attacker has", "Attack", "Found at 1%", "AUC"]
    caption = _CAPTION.format(contrast)
    return ReportTable("access", caption, header, rows, len(header) - 2) if rows else None


def _winners(metrics: Iterable[Metric], prefix: str) -> str:
    whole = (each for each in metrics if not each.slice)
    won = {each.removeprefix(prefix): None for each in whole if each.startswith(prefix)}
    return " or ".join(map(names.attack, won))


def further_access(metrics: Iterable[Metric], statistic: str) -> Iterator[tuple[str, Metric]]:
    """Words for each attacker who had more than outputs, and its metric on ``iid``."""
    for access, who in _ATTACKERS.items():
        if (metric := leakage("iid", BEST_BY_ACCESS[access], statistic)) in metrics:
            yield f"An attacker {who}", metric


def access_sentences(values: Values) -> str:
    found = further_access(values, "tpr@0.01")
    return "".join(f" {who} finds {spoken(values[metric])}." for who, metric in found)
