"""What a run's or an audit's report says of its canaries."""

import math
from collections.abc import Iterator

from jaxdgp.reports import names
from jaxdgp.reports.render import text
from jaxdgp.reports.render.estimates import flagged_cell, spoken
from jaxdgp.reports.render.page import Section
from jaxdgp.reports.render.tables import ReportTable
from jaxdgp.results.metrics import Metric, leakage
from jaxdgp.results.rows import Values

ONE_RUN = Metric("privacy/epsilon_one_run")
GAUSSIAN = Metric("privacy/epsilon_one_run_gaussian")
EXPLAINED = (
    "Canaries are records with a wrong label, each trained on by the toss of a coin. A model can "
    "fit one only by memorising it, so they stand in for the unusual records that averages hide."
)
STATISTICS = {"auc": "AUC", "tpr@0.01": "Found at 1%"}


def canary_findings(values: Values) -> Iterator[tuple[str, str]]:
    if ONE_RUN not in values:
        return
    # Fixed before any score is seen: the attack with references, if there is one.
    made = [a for a in ("lira", "loss", "label_only") if leakage("canary", a, "auc") in values]
    score = (
        f"Its AUC ({names.attack(made[0])}) on canaries that were trained on, against those that "
        f"were not, is {spoken(values[leakage('canary', made[0], 'auc')])}; chance is 50%."
    )
    # A lower bound is rounded down.
    bound = math.floor(100 * values[ONE_RUN].value) / 100
    if not bound:
        yield (
            "The canaries prove no lower bound on epsilon.",
            f"The attacker's guesses could be luck. {score} That is no guarantee of privacy.",
        )
        return
    claimed = values.get(Metric("privacy/epsilon"))
    if claimed is None:
        claim = "The true value may be far higher."
    elif claimed.value >= values[ONE_RUN].value:
        claim = f"The accountant proves that it is at most {text.number(claimed.value, 2)}."
    else:
        claim = (
            f"That contradicts the accounted {text.number(claimed.value, 2)}. Chance does so in "
            "under 5% of runs: if another seed does too, the guarantee is broken."
        )
    if gaussian := values.get(GAUSSIAN):
        least = text.number(math.floor(100 * gaussian.value) / 100, 2)
        claim += f" If its errors trade off as under Gaussian noise, the bound is {least}."
    yield (
        f"The canaries show that epsilon is at least {text.number(bound, 2)}.",
        f"The attacker guesses too well for a smaller one, with 95% confidence. {score} {claim}",
    )


def canary_section(values: Values) -> Section | None:
    rows = [
        [title, *(flagged_cell(values, leakage("canary", attack, s)) for s in STATISTICS)]
        for attack, title in names.attacks(m for m in values if m.contrast == "canary").items()
    ]
    caption = (
        "Canaries that were trained on against those that were not (`canary`), in percent, with "
        f"one score for each. {names.FLAG} marks a rate that rests on too few canaries to trust."
    )
    table = ReportTable("canaries", caption, ["Attack", *STATISTICS.values()], rows)
    return Section("Canaries", [EXPLAINED, table]) if rows else None
