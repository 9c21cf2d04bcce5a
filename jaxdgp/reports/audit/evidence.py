"""The tables and figures of an audit's report."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from jaxdgp import registry
from jaxdgp.reports import names
from jaxdgp.reports.audit.words import CHECKS, CONTRASTS, UNITS, describe_attack
from jaxdgp.reports.render import roc, text
from jaxdgp.reports.render.estimates import flagged_cell
from jaxdgp.reports.render.figures import Figure, style
from jaxdgp.reports.render.tables import Cell, ReportTable
from jaxdgp.results.metrics import Metric, attacks_in
from jaxdgp.results.rows import Values
from jaxdgp.results.statistics.estimate import Estimate

_RANKED = {name: title for name, title in names.STATISTICS.items() if name != "accuracy"}


@dataclasses.dataclass(frozen=True)
class StoredAudit:
    """``audit.json``, and the estimates of ``results.csv`` by metric and slice."""

    record: Mapping[str, Any]
    values: Values

    @property
    def contrasts(self) -> list[str]:
        """The first is the nearest to memorisation alone."""
        found = [name for name in CONTRASTS if name in self.record["contrasts"]]
        return sorted(found, key=lambda name: name != self.record["verdict"].get("contrast"))

    def get(self, metric: str, part: str = "") -> Estimate | None:
        return self.values.get(Metric(metric, part))

    def attacks(self, contrast: str) -> list[str]:
        return names.attacks((metric for metric in self.values if not metric.slice), contrast)

    def describe(self, attack: str) -> tuple[str, str]:
        return describe_attack(attack, self.record.get("attacks", {}))

    @property
    def drawn(self) -> list[str]:
        """The attacks that rank records in a way of their own, and so have a curve."""
        curves = {name for each in self.record["contrasts"].values() for name in each["curves"]}
        return list(
            dict.fromkeys(a for c in self.contrasts for a in self.attacks(c) if a in curves)
        )

    def sliced(self, contrast: str) -> list[str]:
        """The attacks that were run within groups. The first has references, if any does."""
        found = attacks_in(m for m in self.values if m.slice and m.contrast == contrast)
        built_in = [name for name in found if name in registry.built_in("attack")]
        return [*built_in[-1:], *(name for name in found if name not in built_in)]

    def cell(self, metric: str, part: str = "") -> Cell:
        return flagged_cell(self.shown, Metric(metric, part))

    @functools.cached_property
    def shown(self) -> Values:
        return {metric: estimate.bare_if_exact() for metric, estimate in self.values.items()}

    def slices(self, metric: str) -> list[str]:
        return [each.slice for each in self.values if each.name == metric and each.slice]


def sides_table(evidence: StoredAudit) -> ReportTable:
    unit = UNITS[evidence.record["data"]["unit"]]
    rows = []
    for name in evidence.contrasts:
        title, *sides = CONTRASTS[name]
        counted = evidence.record["contrasts"][name]["sides"]
        rows.append(
            [
                Cell(title, name),
                *(
                    Cell(who.capitalize(), _describe_side(side, unit))
                    for who, side in zip(sides, counted, strict=True)
                ),
            ]
        )
    caption = "Each comparison asks an attacker to tell two sets of records apart."
    return ReportTable("comparisons", caption, ["Comparison", "One side", "The other"], rows, 3)


def _describe_side(side: Mapping[str, Any], unit: str) -> str:
    size = text.count(side["rows"], "row")
    if side["units"] < side["rows"]:
        size += f" of {text.count(side['units'], unit)}"
    for figure in ("error", "loss"):
        if figure in side:
            return f"{size}; the mean {figure} is {side[figure]:.3g}"
    return f"{size}; the model is right on {text.percent(side['accuracy'])}"


def checks_table(evidence: StoredAudit) -> ReportTable | None:
    verdict = evidence.record["verdict"]
    rows = []
    for check in sorted(verdict["checks"], key=lambda c: evidence.contrasts.index(c["contrast"])):
        alarm, tail = check["p_value"] <= verdict["level"], check["kind"] == "tail"
        query = check["kind"] == "query"
        value, chance = (text.percent(check[key], 2 if tail else 1) for key in ("value", "chance"))
        measured = Cell(f"{value} found", f"{chance} wrongly accused") if tail else f"AUC {value}"
        rows.append(
            [
                CONTRASTS[check["contrast"]][0],
                Cell(
                    CHECKS[check["kind"]],
                    check["attack"] if query else names.attack(check["attack"]),
                ),
                Cell("Alarm" if alarm else "No alarm", strong=alarm),
                Cell(f"{value} of members", f"{chance} of others") if query else measured,
                "< 0.0001" if check["p_value"] < 1e-4 else f"{check['p_value']:.2g}",
            ]
        )
    caption = (
        "The tests behind the verdict. Each attack was chosen on one half of the data and judged "
        "on the other, with the same class mix on both sides. A p-value of at most "
        f"{verdict['level']:.2g} raises the alarm, so that all tests together raise a false one in "
        "at most 5% of audits."
    )
    header = ["Comparison", "Test", "Result", "Measured", "p-value"]
    return ReportTable("checks", caption, header, rows, 3) if rows else None


def query_table(evidence: StoredAudit) -> ReportTable | None:
    columns = {
        "members": "Members: right",
        "members_wrong": "Members: wrong",
        "others": "Others: right",
        "others_wrong": "Others: wrong",
        "advantage": "The leak",
    }
    rows = [
        [check["attack"], *(evidence.cell(f"ai/{check['attack']}/query/{c}") for c in columns)]
        for check in evidence.record["verdict"]["checks"]
        if check["kind"] == "query"
    ]
    caption = (
        "An attacker who knows the rest of a record tries each value, and names the one with which "
        "the model fits best; on a tie, none. In percent, with 95% intervals. A correlation holds "
        "for everyone, so the leak is how much more often members are named rightly."
    )
    return ReportTable("queries", caption, ["Attribute", *columns.values()], rows) if rows else None


def roc_figure(evidence: StoredAudit) -> Figure:
    styles = {names.attack(attack): style(index) for index, attack in enumerate(evidence.drawn)}
    found = []
    for contrast in evidence.contrasts:
        stored = evidence.record["contrasts"][contrast]
        curves = {
            names.attack(attack): (curve["fpr"], curve["tpr"])
            for attack in evidence.drawn
            if (curve := stored["curves"].get(attack))
        }
        others = stored["sides"][1]["rows"]
        found.append(roc.roc_panel(CONTRASTS[contrast][0], contrast, curves, styles, others))
    return Figure("roc", roc.EXPLAINED, found)


def slice_table(
    evidence: StoredAudit, contrast: str, attack: str, parts: Sequence[str], name: str
) -> ReportTable:
    def cell(statistic: str, part: str) -> Cell:
        metric = Metric(f"mi/{contrast}/{attack}/{statistic}", part)
        flag = metric.flag and evidence.values.get(metric.flag)
        return Cell("too few") if flag and flag.value else evidence.cell(metric.name, part)

    rows = [[part, *(cell(statistic, part) for statistic in _RANKED)] for part in parts]
    caption = (
        f"{CONTRASTS[contrast][0]} (`{contrast}`), within groups of records, in percent. "
        f"Attack: {names.attack(attack)}. A rate is withheld where a group has too few "
        "non-members to measure it."
    )
    return ReportTable(name, caption, ["Group", *_RANKED.values()], rows)
