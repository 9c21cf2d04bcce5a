"""Scores a model on the sources' validation rows. No target row is ever read here."""

from typing import Any

import numpy as np

from jaxdgp.methods.matching.by_class import ranks_by_class
from jaxdgp.methods.phases.pairing import unit_length
from jaxdgp.methods.phases.phase import Candidate
from jaxdgp.training.predictor import predict
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.types import VAL


def validate(setup: RunSetup, variables: Any, metric: str) -> float | None:
    """``accuracy/val`` or ``match/top10``; NaN if outputs are not finite; None without rows."""
    dataset = setup.dataset
    rows = dataset.source_rows(VAL)
    if not len(rows):
        return None
    layer = "logits" if metric == "accuracy/val" else "features"
    outputs = predict(setup, variables, rows, layer)
    if not np.isfinite(outputs).all():
        return float("nan")
    if metric == "accuracy/val":
        return float(np.mean(outputs.argmax(1) == dataset.labels[rows]))
    views = predict(setup, variables, rows, layer, augmented=True)
    # Within a domain: across them, a model would gain by telling the domains apart.
    _, domains = np.unique(dataset.domains[rows], return_inverse=True)
    pools = domains * dataset.spec.num_classes + dataset.labels[rows]
    ranks, _ = ranks_by_class(unit_length(outputs), unit_length(views), pools)
    return float(np.mean(ranks <= 10))


def make_candidate(setup: RunSetup, **fields: Any) -> Candidate:
    """What a phase's own rule of selection gets to see of the validation rows."""
    dataset = setup.dataset
    rows = dataset.source_rows(VAL)
    return Candidate(
        logits=lambda variables: predict(setup, variables, rows),
        labels=dataset.labels[rows],
        domains=np.array([dataset.sources.index(name) for name in dataset.domains[rows]]),
        **fields,
    )
