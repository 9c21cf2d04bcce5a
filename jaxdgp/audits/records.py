"""``records.csv``: every record's scores, the most exposed first."""

from collections.abc import Iterator

import numpy as np

from jaxdgp.audits.findings import Findings
from jaxdgp.evaluation.scores import margins
from jaxdgp.storage import files
from jaxdgp.tables.write import write_csv

_ROWS_PER_BLOCK = 2**15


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
    names = np.array(predictions.class_names, dtype=object)
    described = {
        "row": np.arange(1, len(order) + 1),
        "id": predictions.ids,
        "member": predictions.member.astype(int),
        "label": predictions.labels,
        "domain": predictions.domains,
        "object": predictions.objects,
        "group": predictions.groups,
    }
    columns = {name: each for name, each in described.items() if each is not None} | scores

    def cells(name: str, rows: np.ndarray) -> list[object]:
        values = columns[name][rows]
        if name != "label":
            return values.tolist()
        return names[values].tolist() if values.ndim == 1 else ["+".join(names[v]) for v in values]

    def lines() -> Iterator[tuple[object, ...]]:
        for start in range(0, len(order), _ROWS_PER_BLOCK):
            rows = order[start : start + _ROWS_PER_BLOCK]
            ranks = range(start + 1, start + len(rows) + 1)
            yield from zip(ranks, *(cells(name, rows) for name in columns), strict=True)

    write_csv(path, ["rank", *columns], lines())
