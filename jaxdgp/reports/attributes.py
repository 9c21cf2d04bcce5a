"""What one model's outputs reveal of each attribute, for the reports of runs and audits."""

from collections.abc import Iterator, Mapping

from jaxdgp.reports import names
from jaxdgp.reports.estimate import Estimate, cell, spoken
from jaxdgp.reports.inference import excess, holm
from jaxdgp.reports.render import text
from jaxdgp.reports.render.tables import Table
from jaxdgp.results.metrics import ATTRIBUTE_ATTACKS, attributes_in


def attribute_findings(values: Mapping[str, Estimate]) -> Iterator[tuple[str, str]]:
    """An opening and its evidence for each attribute, corrected for there being two attackers."""
    for name in attributes_in(values):
        baseline, chance = values[f"ai/{name}/baseline"], values[f"ai/{name}/chance"].value
        attacks = {
            seen: values[metric]
            for kind, seen in ATTRIBUTE_ATTACKS.items()
            if (metric := f"ai/{name}/{kind}") in values
        }
        above_chance = _above(attacks, Estimate(chance))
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
            f"{text.percent(baseline.value)} from the label alone and {text.percent(chance)} by "
            "chance.",
        )


def _above(attacks: Mapping[str, Estimate], floor: Estimate) -> set[str]:
    tests = holm({seen: excess({0: each}, {0: floor}) for seen, each in attacks.items()})
    return {seen for seen, test in tests.items() if test.positive}


def attribute_table(values: Mapping[str, Estimate]) -> Table | None:
    values = {metric: each.bare_if_exact() for metric, each in values.items()}
    rows = [
        [label, *(cell(values.get(f"ai/{name}/{k}{part}"), "ai/") for k in names.ATTRIBUTE_COLUMNS)]
        for name in attributes_in(values)
        for label, part in ((name, ""), (f"{name}, unbalanced", ":unbalanced"))
        if f"ai/{name}/accuracy{part}" in values
    ]
    header = ["Attribute", *names.ATTRIBUTE_COLUMNS.values()]
    return Table("attributes", names.ATTRIBUTES_EXPLAINED, header, rows) if rows else None
