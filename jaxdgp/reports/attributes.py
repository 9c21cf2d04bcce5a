"""What one model's outputs reveal of each attribute, for the reports of runs and audits."""

from collections.abc import Iterator, Mapping

from jaxdgp.reports import names
from jaxdgp.reports.render import text
from jaxdgp.reports.render.estimates import flagged_cell, spoken
from jaxdgp.reports.render.tables import ReportTable
from jaxdgp.results.metrics import ATTRIBUTE_ATTACKS, attributes_in, inference
from jaxdgp.results.rows import Values
from jaxdgp.results.statistics.comparisons import excess
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.statistics.verdicts import judge


def attribute_findings(values: Values) -> Iterator[tuple[str, str]]:
    """An opening and its evidence for each attribute, corrected for there being two attackers."""
    for name in attributes_in(values):
        baseline, chance = (values[inference(name, kind)] for kind in ("baseline", "chance"))
        attacks = {
            seen: values[metric]
            for kind, seen in ATTRIBUTE_ATTACKS.items()
            if (metric := inference(name, kind)) in values
        }
        above_chance = _above(attacks, Estimate(chance.value))
        if above_chance & _above(attacks, baseline):
            opening = f"The outputs reveal `{name}` beyond what the label does."
        elif above_chance:
            opening = f"The outputs reveal `{name}`, but not clearly more than the label does."
        else:
            opening = f"The outputs are not shown to reveal `{name}`."
        scores = " and ".join(f"{spoken(each)} from the {seen}" for seen, each in attacks.items())
        yield (
            opening,
            f"An attacker infers it with accuracy {scores}, against "
            f"{text.percent(baseline.value)} from the label alone and {text.percent(chance.value)} "
            "by chance.",
        )


def _above(attacks: Mapping[str, Estimate], floor: Estimate) -> set[str]:
    verdicts = judge({seen: excess({0: each}, {0: floor}) for seen, each in attacks.items()})
    return {seen for seen, verdict in verdicts.items() if verdict == "higher"}


def attribute_table(values: Values) -> ReportTable | None:
    values = {metric: each.bare_if_exact() for metric, each in values.items()}
    rows = [
        [label, *(flagged_cell(values, inference(name, k, part)) for k in names.ATTRIBUTE_COLUMNS)]
        for name in attributes_in(values)
        for label, part in ((name, ""), (f"{name}, unbalanced", "unbalanced"))
        if inference(name, "accuracy", part) in values
    ]
    header = ["Attribute", *names.ATTRIBUTE_COLUMNS.values()]
    return ReportTable("attributes", names.ATTRIBUTES_EXPLAINED, header, rows) if rows else None
