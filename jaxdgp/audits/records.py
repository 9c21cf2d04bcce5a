"""``records.csv``: every record's scores, the most exposed first."""

import numpy as np

from jaxdgp.audits.audit_input import as_text
from jaxdgp.audits.findings import Findings
from jaxdgp.evaluation.scores import margins
from jaxdgp.storage import files
from jaxdgp.tables.write import write_columns


def record_scores(findings: Findings) -> dict[str, np.ndarray]:
    """Scores for every row. The first ranks them, and is higher for the more exposed."""
    predictions, references = findings.predictions, findings.references
    scores = dict(findings.privacy.references.online)
    if references is not None and "lira" in scores:
        # Such as a target domain's rows: no model shows what training on them would do.
        never_trained_on = ~references.member.any(0) & ~predictions.member
        for attack in {"lira", "rmia"} & set(scores):
            scores[attack] = np.where(never_trained_on, np.nan, scores[attack])
    margin = margins(predictions.logits, predictions.labels)
    return scores | {"margin": margin, "loss": np.logaddexp(0, -margin)}


def write_records(path: files.Path, findings: Findings, scores: dict[str, np.ndarray]) -> None:
    predictions = findings.predictions
    order = np.argsort(-next(iter(scores.values())), kind="stable")
    names, labels = np.array(predictions.class_names, dtype=object), predictions.labels
    if labels.ndim == 1:
        named = names[labels]
    else:
        named = np.array(["+".join(names[row]) for row in labels], dtype=object)
    described = {
        "row": np.arange(1, len(order) + 1),
        "id": predictions.ids,
        "member": predictions.member.astype(int),
        "label": named,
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
    ranked = {name: each[order] for name, each in (columns | scores).items()}
    write_columns(path, {"rank": columns["row"], **ranked})
