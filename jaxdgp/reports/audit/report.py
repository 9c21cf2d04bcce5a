"""The report of an audit: a verdict, the evidence, and what the audit cannot show."""

import json
from collections.abc import Iterator, Mapping

from jaxdgp.errors import InputError
from jaxdgp.reports.attributes import attribute_findings, attribute_table
from jaxdgp.reports.audit import evidence as shown
from jaxdgp.reports.audit import words
from jaxdgp.reports.audit.evidence import Evidence
from jaxdgp.reports.audit.words import ATTACKS, CONTRASTS
from jaxdgp.reports.estimate import Estimate
from jaxdgp.reports.grid import estimates_of
from jaxdgp.reports.render import text
from jaxdgp.reports.render.exports import write_exports
from jaxdgp.reports.render.page import (
    Bullets,
    Code,
    Details,
    Facts,
    Findings,
    Notice,
    Section,
    write_page,
)
from jaxdgp.results.rows import read_results
from jaxdgp.storage import files

_TONES = {"memorisation": "warning", "memorisation_or_shift": "warning", "no_evidence": "good"}
_EXPORTS = (
    *("comparisons", "checks", "auc", "roc", "attributes", "most_exposed"),
    *(f"{kind}_{contrast}" for kind in ("attacks", "slices") for contrast in CONTRASTS),
)
_GROUPS_SHOWN = 5


def write_audit_report(folder: files.Path) -> files.Path:
    """Draws the report, its tables and its figures from ``audit.json`` and ``results.csv``."""
    record = files.read_record(folder / "audit.json")
    if record.get("status") != "finished":
        raise InputError(f"The audit in {folder} did not finish. Run it again.")
    rows = read_results(folder / "results.csv")
    evidence = Evidence.of(record, rows)
    sections = [
        _verdict(evidence),
        _evidence(evidence),
        _who(evidence),
        _attributes(estimates_of(rows)),
        Section("What this audit cannot show", [Bullets([*_gaps(evidence), *words.LIMITS])]),
        _method(evidence),
    ]
    write_exports(folder, sections)
    data = record["data"]
    subtitle = (
        f"{text.count(data['rows'], 'prediction')}, of which {data['members']:,} are on members: "
        "records that the model was trained on."
    )
    return write_page(folder, f"Privacy audit of {record['name']}", subtitle, sections)


def remove_audit_report(folder: files.Path) -> None:
    """Removes what `write_audit_report` wrote, and nothing else."""
    (folder / "report.html").unlink(missing_ok=True)
    for kind in ("tables", "figures"):
        for path in (folder / kind).iterdir() if (folder / kind).exists() else ():
            if path.stem in _EXPORTS and path.suffix in (".csv", ".md", ".tex", ".pdf", ".png"):
                path.unlink()


def _verdict(evidence: Evidence) -> Section:
    verdict, notes = evidence.record["verdict"], evidence.record["notes"]
    tone = _TONES.get(verdict["kind"], "note")
    if tone == "good" and not any(c["contrast"] in ("iid", "all") for c in verdict["checks"]):
        tone = "note"
    return Section(
        "Verdict",
        [
            Notice(verdict["headline"], verdict["explanation"], tone),
            Findings(list(_findings(evidence))),
            "Read the figures with these points in mind:" if notes else None,
            Bullets([text.without_paths(note) for note in notes]) if notes else None,
        ],
    )


def _findings(evidence: Evidence) -> Iterator[tuple[str, str]]:
    """The figures of the verdict's own checks, so that none was picked for looking large."""
    verdict = evidence.record["verdict"]
    for name in evidence.contrasts:
        title, first, second = CONTRASTS[name]
        checks = {c["kind"]: c for c in verdict["checks"] if c["contrast"] == name}
        if not checks:
            continue
        fired = [kind for kind, check in checks.items() if check["p_value"] <= verdict["level"]]
        overall = checks["learnt" if "learnt" in fired and "average" not in fired else "average"]
        body = (
            f"Asked to tell {first} from {second}, the attack ranks a pair rightly "
            f"{text.percent(overall['value'])} of the time, where guessing gives 50%."
        )
        if name != "shift" and checks.get("tail", {}).get("value"):
            found, wrong = (text.percent(checks["tail"][key], 2) for key in ("value", "chance"))
            body += (
                f" Naming only those it is surest of, it finds {found} of the members and wrongly "
                f"accuses {wrong} of the others."
            )
        if fired == ["tail"] and name != "shift":
            body += " So most records look safe, but a few are exposed."
        yield f"{title}: {'detected' if fired else 'not detected'}.", body
    bound = evidence.get("privacy/epsilon_lower_bound")
    if bound and bound.value >= 0.01:
        delta = evidence.record["settings"]["delta"]
        yield (
            f"Epsilon is at least {text.number(int(100 * bound.value) / 100, 2)}.",
            f"With 95% confidence, the attacks did too well for any claim of differential privacy "
            f"with a smaller epsilon (at delta {delta:g}). The true value may be far higher.",
        )


def _evidence(evidence: Evidence) -> Section:
    first, *others = evidence.contrasts
    return Section(
        "Evidence",
        [
            "A model can treat records differently because it memorised them, or only because "
            "they come from another domain: another hospital, scanner or year. That is called "
            "shift. Only memorisation reveals that a particular person was in the training data.",
            shown.sides_table(evidence),
            shown.auc_figure(evidence),
            shown.roc_figure(evidence),
            shown.checks_table(evidence),
            shown.attack_table(evidence, first),
            *(
                Details(
                    f"Every attack: {CONTRASTS[name][0].lower()}",
                    [shown.attack_table(evidence, name)],
                )
                for name in others
            ),
        ],
    )


def _who(evidence: Evidence) -> Section:
    def metric(contrast: str) -> str:
        return f"mi/{contrast}/{shown.slice_attack(evidence, contrast)}/auc"

    first = evidence.contrasts[0]
    lows = {p: evidence.values[metric(first), p].span()[0] for p in evidence.slices(metric(first))}
    top = sorted(lows, key=lambda part: -lows[part])[:_GROUPS_SHOWN]
    by_loss = evidence.record["data"]["records_ranked_by"] == "margin"
    records = words.RANKED_BY_LOSS if by_loss else words.RANKED_BY_LIRA
    return Section(
        "Who is exposed",
        [
            f"{records} Keep `records.csv` as private as the data.",
            "These groups have the strongest evidence of being told apart. Their intervals do not "
            "allow for the number of groups, so one in forty lies above chance by luck. They point "
            "to where to look, and do not count for the verdict."
            if top
            else None,
            shown.slice_table(evidence, first, top, "most_exposed") if top else None,
            *(
                Details(
                    f"Every group: {CONTRASTS[name][0].lower()}",
                    [shown.slice_table(evidence, name, parts, f"slices_{name}")],
                )
                for name in evidence.contrasts
                if (parts := evidence.slices(metric(name)))
            ),
        ],
    )


def _attributes(values: Mapping[str, Estimate]) -> Section | None:
    findings = list(attribute_findings(values))
    if not findings:
        return None
    return Section(
        "What else the outputs reveal",
        [
            "This concerns anyone whom the model is run on, member or not, and does not count for "
            "the verdict.",
            Findings(findings),
            attribute_table(values),
        ],
    )


def _gaps(evidence: Evidence) -> Iterator[str]:
    data = evidence.record["data"]
    if data["records_ranked_by"] == "margin":
        yield (
            "It had no reference models, so the strongest attacks (LiRA and RMIA) did not run. A "
            "few badly exposed records can hide from the others."
        )
    if "iid" not in evidence.contrasts:
        yield (
            "It could not measure memorisation alone, or bound epsilon. Both need a `domain` "
            "column, and non-members from the members' own domains. If all rows come from one "
            "population, give them all the same domain."
        )
    if data["unit"] == "row":
        yield (
            "It took every row as independent. If several rows belong to one patient or object, "
            "add a `group` or `object` column, or the audit is surer than it should be."
        )


def _method(evidence: Evidence) -> Section:
    record, data = evidence.record, evidence.record["data"]
    used = {attack for name in evidence.contrasts for attack in evidence.attacks(name)}
    facts = {
        "Classes": f"{data['classes']:,}{', multi-label' if data['multi_label'] else ''}",
        "Training domains": text.listing(data["sources"]),
        "Other domains": text.listing(data["targets"]),
        "Independent unit": f"the {words.UNITS[data['unit']]}",
        "Reference models": f"{data['reference_models']:,}",
        "Software": ", ".join(f"{name} {version}" for name, version in record["versions"].items()),
    }
    return Section(
        "How it was done",
        [
            Facts({name: value for name, value in facts.items() if value}),
            Details(
                "The attacks",
                [
                    Facts(
                        {ATTACKS[a]: how for a, how in words.HOW_ATTACKS_WORK.items() if a in used}
                    )
                ],
            ),
            Details("Settings", [Code(json.dumps(record["settings"], indent=2))]),
        ],
    )
