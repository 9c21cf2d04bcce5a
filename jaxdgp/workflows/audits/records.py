"""``records.csv``: every record's scores, the most exposed first."""

import numpy as np

from jaxdgp.storage import files
from jaxdgp.storage.tables import write_columns
from jaxdgp.workflows.audits.audit_input import as_text
from jaxdgp.workflows.audits.findings import Findings
from jaxdgp.workflows.audits.losses import Losses


def record_scores(findings: Findings) -> dict[str, np.ndarray]:
    """Scores for every row. The first ranks them, and is higher for the more exposed."""
    leakage, exposure = findings.leakage, findings.verdict.exposure
    home = leakage.design.home or next(iter(leakage.design.contrasts.values()))
    found, evidence = leakage.scores[home.name], leakage.evidence
    scores = {}
    for attack, values in found.items():
        if "references" in attack.needs and not attack.is_users:
            if "online" in attack.needs and evidence["online"]:
                # Such as a target domain's rows: no model shows what training on them would do.
                trained_on = evidence["reference_member"].any(0) | findings.predictions.member
                values = np.where(trained_on, values, np.nan)
            scores[attack.name] = values
    if "margins" in evidence:
        scores |= {"margin": evidence["margins"], "loss": np.logaddexp(0, -evidence["margins"])}
    else:
        scores["correct"] = evidence["correct"].astype(int)
    if isinstance(predictions := findings.predictions, Losses):
        scores["loss"] = predictions.losses(predictions.outputs)
    for attack, values in found.items():
        if attack.is_users or (attack.sees_model and "covariates" in attack.needs):
            scores[attack.name] = values
    if exposure is not None:
        rates = exposure.false_positive_rates()
        scores["flagged"] = (rates <= exposure.rate * (1 + 1e-6)).astype(np.int8)
        scores["flagged_at_fpr"] = rates
    if findings.inspection is not None:
        scores["stored"] = findings.inspection.contents.stored.astype(np.int8)
    # The attacks' own arrays are read-only, and the caller's should not be.
    return {name: np.require(values, requirements="W") for name, values in scores.items()}


def write_records(path: files.Path, findings: Findings, scores: dict[str, np.ndarray]) -> None:
    predictions = findings.predictions
    order = np.argsort(-next(iter(scores.values())), kind="stable")
    names, labels = np.array(predictions.class_names, dtype=object), predictions.labels
    if labels.ndim == 1:
        named = names[labels]
    else:
        named = np.array(["+".join(names[row]) for row in labels > 0], dtype=object)
    target = getattr(predictions, "target", None)
    described = {
        "row": np.arange(1, len(order) + 1),
        "id": predictions.ids,
        "member": predictions.member.astype(int),
        "label": named if target is None else None,
        "target": target,
        "domain": predictions.domains,
        "object": predictions.objects,
        "group": predictions.groups,
    }
    # An identifier stored as a float must keep all of its digits.
    columns = {
        name: as_text(each) if each.dtype.kind == "f" else each
        for name, each in described.items()
        if each is not None
    }
    write_columns(path, columns | scores, order)
