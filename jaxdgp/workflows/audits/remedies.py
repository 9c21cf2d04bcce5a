"""What would still leak if the model's answers said less. These remedies need no retraining."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from jaxdgp.attacks.core.rows import rounded
from jaxdgp.evaluation.attackers import trusted
from jaxdgp.evaluation.contrasts import Contrast
from jaxdgp.evaluation.leakage import Leakage
from jaxdgp.evaluation.membership import FOUND
from jaxdgp.evaluation.rounding import attack_again, best_measures
from jaxdgp.types import Measure, Predictions, References
from jaxdgp.workflows.audits.losses import Losses, ReferenceLosses


def _top_class(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    if multi_label:
        return np.where(logits > 0, 1.0, -1.0)
    return 1.0 * (np.arange(logits.shape[1]) == logits.argmax(1)[:, None])


_REMEDIES: dict[str, Callable[..., np.ndarray]] = {
    "none": lambda logits, multi_label: logits,
    "two_decimals": functools.partial(rounded, digits=2),
    "one_decimal": functools.partial(rounded, digits=1),
    "top_class": _top_class,
}


def remedy_measures(
    predictions: Predictions, references: References | None, leakage: Leakage, contrast: Contrast
) -> Iterator[Measure]:
    """``remedy/*``: the best attack again, by an attacker who does the same to the references."""
    evidence = leakage.evidence
    if "logits" not in evidence:
        return
    for name, change, given in _remedies(predictions, references, evidence):
        attacks = leakage.scores[contrast.name]
        rows, few, found = attack_again(contrast, attacks, given, leakage.design, change)
        if not (scores := trusted(found, leakage.biased)):
            return
        measures, _ = best_measures(few, scores, name, leakage.records.take(rows))
        for each in measures:
            if (statistic := each.metric.rpartition("/")[2]) in ("auc", FOUND):
                yield each._replace(metric=f"remedy/{name}/{statistic}", errors=None)


def _remedies(
    predictions: Predictions, references: References | None, evidence: Mapping[str, Any]
) -> Iterator[tuple[str, Callable[..., np.ndarray], Mapping[str, Any]]]:
    """Each changes the logits or, since those no longer show a model's numbers, the evidence."""
    if not isinstance(predictions, Losses):
        yield from ((name, change, evidence) for name, change in _REMEDIES.items())
        return
    for name, step in ({"none": 0.0} | predictions.steps).items():
        changed = {**evidence, "logits": predictions.logits_of(predictions.outputs, step)}
        if isinstance(references, ReferenceLosses) and "reference_logits" in evidence:
            changed["reference_logits"] = [
                predictions.logits_of(outputs, step)
                for outputs, logits in zip(references.outputs, references.logits, strict=True)
                if any(np.array_equal(logits, used) for used in evidence["reference_logits"])
            ]
        yield name, _REMEDIES["none"], changed
