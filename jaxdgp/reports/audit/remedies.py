"""What to do about an audit's verdict."""

from collections.abc import Iterator

from jaxdgp.reports.audit.evidence import StoredAudit
from jaxdgp.reports.render import text
from jaxdgp.reports.render.page import Block, Bullets, Details, Findings
from jaxdgp.reports.render.tables import ReportTable
from jaxdgp.results.metrics import Metric

_MEASURED = {
    "none": "Everything, as now",
    "two_decimals": "Probabilities rounded to two decimals",
    "one_decimal": "Probabilities rounded to one decimal",
    "top_class": "The top class only",
}
_JUDGED = {"one_decimal": "Rounding to one decimal", "top_class": "Giving only the top class"}
_STORED = (
    "Keep the file private and release only its answers, or train a kind of model that keeps no "
    "rows, such as a linear model or boosted trees."
)
_RETRAINING = (
    "Train it to fit less closely: stop earlier, or use a smaller model, shallower trees or more "
    "weight decay. Then audit it again.",
    "Train on more records. Removing the flagged ones is not enough: others take their place.",
    "Train with differential privacy, the only remedy that sets a limit on every attack.",
    "Limit who may query the model, and how often. Do not release its weights.",
)


def remedies(evidence: StoredAudit) -> list[Block]:
    if evidence.record["verdict"]["kind"] not in ("memorisation", "memorisation_or_shift"):
        return []
    titles, judged = _MEASURED, _JUDGED
    if losses := evidence.record["data"].get("losses"):
        judged = {
            name: f"Rounding the {losses['given_as']} to the nearest {step:g}"
            for name, step in losses["rounded_to"].items()
        }
        titles = {"none": _MEASURED["none"]} | judged
    measured = [name for name in titles if evidence.get(f"remedy/{name}/auc")]
    rows = [
        [titles[name], *(evidence.cell(f"remedy/{name}/{s}") for s in ("auc", "tpr@0.01"))]
        for name in measured
    ]
    caption = (
        "The best attack that needs no known members, if the model's answers said less. In "
        "percent, with 95% intervals: guessing gives an AUC of 50 and finds 1. Coarse answers tie, "
        "which can leave an attacker no way to be so selective; a leak remains while the AUC is "
        "above 50."
    )
    header = ["Remedy", "AUC", "Found at 1%"]
    retraining: list[Block] = ["These remedies were not measured:", Bullets(_RETRAINING)]
    if (stored := evidence.get("model/stored_rows")) and stored.value:
        retraining.insert(0, Findings([("The stored records.", _STORED)]))
    if not rows or not evidence.record["verdict"].get("size"):
        return retraining
    tried = (
        "Two remedies need no retraining, and were tried on this model. They help only if its "
        "weights stay private."
    )
    return [
        tried,
        Findings(list(_findings(evidence, judged))),
        Details("The remedies in figures", [ReportTable("remedies", caption, header, rows)]),
        *retraining,
    ]


def _findings(evidence: StoredAudit, judged: dict[str, str]) -> Iterator[tuple[str, str]]:
    now = evidence.values[Metric("remedy/none/auc")]
    for name, title in judged.items():
        then = evidence.values[Metric(f"remedy/{name}/auc")]
        low, high = then.span()
        if now.span()[0] <= 0.5:
            outcome = "cannot be judged, since these attacks find little on average as it is"
        elif low <= 0.5:
            outcome = "leaves no leak that shows on average"
        else:
            outcome = "helps, but a leak remains" if high < now.value else "does not clearly help"
        yield (
            f"{title} {outcome}.",
            f"An attacker then tells a member from a non-member {text.percent(then.value)} of the "
            f"time, against {text.percent(now.value)} now and 50% by guessing.",
        )
