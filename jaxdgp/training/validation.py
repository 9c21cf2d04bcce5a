"""Scores a model on the sources' validation rows. No target row is ever read here."""

from typing import Any

import numpy as np

from jaxdgp.attacks.core.roc import roc_curve
from jaxdgp.methods.matching.by_class import ranks_by_class
from jaxdgp.methods.phases.pairing import unit_length
from jaxdgp.methods.phases.phase import Candidate
from jaxdgp.training.predictor import predict_validation
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.types import VAL


def auc(logits: np.ndarray, labels: np.ndarray) -> float | None:
    """Of two classes, both of which are among the labels; else None."""
    if logits.shape[1] != 2 or len(set(labels)) < 2:
        return None
    return float(roc_curve(np.diff(logits.astype(np.float64))[:, 0], labels == 1).auc())


def validate(setup: RunSetup, variables: Any, select: Any) -> tuple[dict[str, float], np.ndarray]:
    """The scores, of which the last is the one to select by, and the outputs behind them.

    There is none without rows, and it is NaN if the outputs are not finite.
    """
    dataset = setup.dataset
    rows = dataset.source_rows(VAL)
    if not len(rows):
        return {}, rows
    layer = "features" if select == "match/top10" else "logits"
    outputs, labels = predict_validation(setup, variables, layer), dataset.labels[rows]
    if not np.isfinite(outputs).all():
        return {"accuracy/val": float("nan")}, outputs
    if layer == "logits":
        scores = {"accuracy/val": float(np.mean(outputs.argmax(1) == labels))}
        if select == "auc/val" and (area := auc(outputs, labels)) is not None:
            scores["auc/val"] = area
        return scores, outputs
    views = predict_validation(setup, variables, layer, augmented=True)
    # Within a domain: across them, a model would gain by telling the domains apart.
    _, domains = np.unique(dataset.domains[rows], return_inverse=True)
    pools = domains * dataset.spec.num_classes + labels
    ranks, _ = ranks_by_class(unit_length(outputs), unit_length(views), pools)
    return {"match/top10": float(np.mean(ranks <= 10))}, outputs


def make_candidate(setup: RunSetup, **fields: Any) -> Candidate:
    """What a phase's own rule of selection gets to see of the validation rows."""
    dataset = setup.dataset
    rows = dataset.source_rows(VAL)
    return Candidate(
        logits=lambda variables: predict_validation(setup, variables),
        labels=dataset.labels[rows],
        domains=np.array([dataset.sources.index(name) for name in dataset.domains[rows]]),
        **fields,
    )
