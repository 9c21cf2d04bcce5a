"""The report of an audit: a verdict, the evidence, and what the audit cannot show."""

import json
from collections.abc import Iterator

from jaxdgp.errors import InputError
from jaxdgp.reports import names
from jaxdgp.reports.audit import evidence as shown
from jaxdgp.reports.audit import words
from jaxdgp.reports.audit.evidence import StoredAudit
from jaxdgp.reports.audit.remedies import remedies
from jaxdgp.reports.audit.sign_off import FAILED, NOT_POSSIBLE, PASSED, outcomes
from jaxdgp.reports.audit.words import CONTRASTS
from jaxdgp.reports.render import text
from jaxdgp.reports.render.exports import write_exports
from jaxdgp.reports.render.page import (
    Block,
    Bullets,
    Code,
    Details,
    Facts,
    Findings,
    Notice,
    Section,
    write_page,
)
from jaxdgp.reports.render.tables import Cell, ReportTable
from jaxdgp.reports.shared import findings, sections
from jaxdgp.results.means import Means
from jaxdgp.results.metrics import Metric
from jaxdgp.results.rows import estimates_of, read_results
from jaxdgp.results.statistics.subgroups import exposed_groups
from jaxdgp.storage import files, formats

_TONES = {"memorisation": "warning", "memorisation_or_shift": "warning", "no_evidence": "good"}
_GROUPS_SHOWN = 5


def write_audit_report(folder: files.Path) -> files.Path:
    """Draws the report, its tables and its figures from ``audit.json`` and ``results.csv``."""
    record = formats.read_record(folder / "audit.json")
    if record.get("status") != "finished":
        raise InputError(f"The audit in {folder} did not finish. Run it again.")
    evidence = StoredAudit(record, estimates_of(read_results(folder / "results.csv")))
    means = Means.of_model(evidence.shown)
    page = [
        _verdict(evidence),
        _meaning(evidence),
        _evidence(evidence, means),
        Section("What to do", remedies(evidence)),
        _who(evidence),
        sections.canary_section(means),
        sections.attribute_section(means),
        Section("What this audit cannot show", [Bullets([*_gaps(evidence), *words.LIMITS])]),
        _method(evidence),
    ]
    write_exports(folder, page)
    data = record["data"]
    subtitle = (
        f"{text.count(data['rows'], 'prediction')}, of which {data['members']:,} are on members: "
        "records that the model was trained on."
    )
    return write_page(folder, f"Privacy audit of {record['name']}", subtitle, page)


def _is_weak(evidence: StoredAudit) -> bool:
    data = evidence.record["data"]
    return data["records_ranked_by"] == "margin" or bool(data.get("references_biased"))


def _verdict(evidence: StoredAudit) -> Section:
    """The page to sign."""
    verdict, checks = evidence.record["verdict"], outcomes(evidence.record)
    tone = _TONES.get(verdict["kind"], "note")
    misread, model = evidence.record.get("misread"), evidence.record.get("model")
    results = [outcome.result for outcome in checks.values()]
    at_home = any(check["contrast"] in ("iid", "all") for check in verdict["checks"])
    if tone == "good" and (FAILED in results or not at_home or _is_weak(evidence)):
        tone = "note"
    rows = [
        [check, Cell(result.capitalize(), strong=result == FAILED), text.without_paths(why)]
        for check, (result, why) in checks.items()
    ]
    counts = ", ".join(f"{results.count(each)} {each}" for each in (PASSED, FAILED, NOT_POSSIBLE))
    caption = f"The checks: {counts}. One that was not possible clears nothing."
    return Section(
        "Verdict",
        [
            Notice("The predictions may have been misread.", misread) if misread else None,
            Notice("No rows were held out.", words.STAND_IN, "note")
            if model and model["stand_in"]
            else None,
            Notice(verdict["headline"], verdict["explanation"], tone),
            shown.roc_figure(evidence),
            ReportTable("sign_off", caption, ["Check", "Result", "Why"], rows, 3),
            Facts(dict.fromkeys(("Release or refuse", "Reviewer", "Date", "Signature"), "_" * 40)),
        ],
    )


def _meaning(evidence: StoredAudit) -> Section:
    size, notes = evidence.record["verdict"].get("size"), evidence.record["notes"]
    return Section(
        "What it means",
        [
            Findings([*(size or _findings(evidence)), *findings.canaries(evidence.values)]),
            "Read the figures with these points in mind:" if notes else None,
            Bullets([text.without_paths(note) for note in notes]),
        ],
    )


def _findings(evidence: StoredAudit) -> Iterator[tuple[str, str]]:
    """The figures of the verdict's own checks, so that none was picked for looking large."""
    verdict = evidence.record["verdict"]
    for name in evidence.contrasts:
        title, first, second = CONTRASTS[name]
        checks = {c["kind"]: c for c in verdict["checks"] if c["contrast"] == name}
        checks.pop("query", None)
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
    if bound and bound.value >= 0.01 and not verdict.get("sides_differ"):
        delta = evidence.record["settings"]["delta"]
        yield (
            f"Epsilon is at least {text.number(int(100 * bound.value) / 100, 2)}.",
            f"With 95% confidence, the attacks did too well for any claim of differential privacy "
            f"with a smaller epsilon (at delta {delta:g}). The true value may be far higher.",
        )


def _evidence(evidence: StoredAudit, means: Means) -> Section:
    tables = [sections.attack_table(means, name, CONTRASTS[name][0]) for name in evidence.contrasts]
    return Section(
        "Evidence",
        [
            "A model can treat records differently because it memorised them, or only because "
            "they come from another population: another hospital, scanner or year. That is called "
            "shift. Only memorisation reveals that a particular person was in the training data.",
            Findings(list(_findings(evidence))) if evidence.record["verdict"].get("size") else None,
            shown.sides_table(evidence),
            sections.access_table(means, evidence.contrasts[0]),
            shown.checks_table(evidence),
            shown.query_table(evidence),
            Details("Every attack", tables),
        ],
    )


def _who(evidence: StoredAudit) -> Section:
    def parts_of(contrast: str, attack: str) -> list[str]:
        return evidence.slices(f"mi/{contrast}/{attack}/auc")

    exposed: Block | None = None
    first, said = evidence.contrasts[0], None
    for attack in evidence.sliced(first)[:1]:
        metric = f"mi/{first}/{attack}/auc"
        # That the model's mistakes stand out is true of every model that overfits.
        parts = [part for part in parts_of(first, attack) if not part.startswith("correct=")]
        said = "No group is shown to be more exposed than the rest."
        aucs = {part: evidence.values[Metric(metric, part)] for part in parts}
        top = exposed_groups(aucs)
        highest = top or sorted(aucs, key=lambda part: -aucs[part].value)[:_GROUPS_SHOWN]
        exposed = shown.slice_table(evidence, first, attack, highest, "most_exposed")
        if top:
            said = f"More exposed than the rest: {text.listing(top, _GROUPS_SHOWN)}."
        else:
            exposed = Details("The highest figures, which may be luck", [exposed])
        said += (
            " A group is named only if its AUC is above both chance and the other values of its "
            "column, allowing for the number of groups. That does not count for the verdict."
        )
    records = words.RANKED_BY.get(
        evidence.record["data"]["records_ranked_by"], words.RANKED_BY_LIRA
    )
    if exposure := evidence.record["verdict"].get("exposure"):
        records += (
            f" Its column `flagged` marks those whom the best attack "
            f"({names.attack(exposure['attack'])}) names while wrongly naming "
            f"{text.percent(exposure['rate'])} of non-members, and `flagged_at_fpr` gives the "
            "lowest such rate at which each is named."
        )
    return Section(
        "Who is exposed",
        [
            f"{records} Keep `records.csv` as private as the data.",
            said,
            exposed,
            *(
                Details(
                    f"Every group: {CONTRASTS[name][0].lower()}",
                    [
                        shown.slice_table(
                            evidence,
                            name,
                            attack,
                            parts_of(name, attack),
                            f"slices_{name}{f'_{attack}' if index else ''}",
                        )
                        for index, attack in enumerate(evidence.sliced(name))
                    ],
                )
                for name in evidence.contrasts
                if evidence.sliced(name)
            ),
        ],
    )


def _gaps(evidence: StoredAudit) -> Iterator[str]:
    data = evidence.record["data"]
    if _is_weak(evidence):
        yield (
            "It had no sound reference models, with which LiRA and RMIA often find several times "
            "as many members. `jaxdgp.audit_model` trains them on random halves of the records, or "
            "give their predictions with `--reference`."
        )
    if data.get("top_class_only"):
        yield "It saw only the predicted class. If the model also releases scores, audit those."
    if not {"iid", "matched"} & set(evidence.contrasts):
        yield (
            "It could not measure memorisation alone, or bound epsilon. That needs non-members "
            "from the members' own population: give a `domain` column or `--covariates`, or "
            "`--random-split` if chance alone decided who was trained on."
        )
    if data["unit"] == "row":
        yield (
            "It took every row as independent. If several rows belong to one patient or object, "
            "add a `group` or `object` column, or the audit is surer than it should be."
        )


def _method(evidence: StoredAudit) -> Section:
    record, data = evidence.record, evidence.record["data"]
    used = [attack for name in evidence.contrasts for attack in evidence.attacks(name)]
    classes = f"{data['classes']:,}{', multi-label' if data['multi_label'] else ''}"
    facts = {
        "Classes": "" if data.get("losses") else classes,
        "Training domains": text.listing(data["sources"]),
        "Other domains": text.listing(data["targets"]),
        "Independent unit": f"the {words.UNITS[data['unit']]}",
        "Reference models": f"{data['reference_models']:,}",
        "Covariates": f"{data['covariates']:,}" if data.get("covariates") else "",
        "Software": ", ".join(f"{name} {version}" for name, version in record["versions"].items()),
    }
    return Section(
        "How it was done",
        [
            Facts({name: value for name, value in facts.items() if value}),
            Details("The attacks", [Facts(dict(map(evidence.describe, used)))]),
            Details("Settings", [Code(json.dumps(record["settings"], indent=2))]),
        ],
    )
