"""What would still leak if the model's answers said less. These remedies need no retraining."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from jaxdgp.attacks.core.rows import in_blocks, is_correct, margins, rounded
from jaxdgp.evaluation.attackers import score_contrasts
from jaxdgp.evaluation.contrasts import Contrast, Sample
from jaxdgp.evaluation.leakage import Leakage, trusted
from jaxdgp.evaluation.membership import RATES, pick_best
from jaxdgp.evaluation.references import reference_parts
from jaxdgp.types import Measure, Predictions, References
from jaxdgp.workflows.audits.losses import Losses, ReferenceLosses

# Of each side of each half. More would sharpen the figures little, and slow a large audit.
_MOST_ROWS, _MOST_SCORES = 10_000, 500_000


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
    rows, few = _thinned(contrast, min(_MOST_ROWS, _MOST_SCORES // evidence["logits"].shape[1]))
    if not few.has_halves:
        return
    attacks = [a for a in leakage.scores[contrast.name] if not a.is_users and a.sees_model]
    parts = {key: evidence[key][rows] for key in ("labels", "classes")}
    labels = parts["labels"]
    for name, logits, theirs in _released(predictions, references, evidence, rows):
        parts |= {"logits": logits, "margins": margins(logits, labels)}
        parts["correct"] = is_correct(logits, labels)
        if "reference_logits" in evidence:
            member = evidence["reference_member"][:, rows]
            parts |= reference_parts(np.stack([margins(each, labels) for each in theirs]), member)
            parts["reference_logits"], parts["online"] = None, evidence["online"]
        found = score_contrasts(attacks, {few: parts}, leakage.design.fitting[rows])
        scores = trusted(found[few.name], leakage.biased)
        best, statistic = pick_best(few, scores), f"tpr@{RATES[0]}"
        yield few.scoring.ranking(scores[best["auc"]]).auc().measure(f"remedy/{name}/auc")
        rate = few.scoring.ranking(scores[best[statistic]]).tpr(RATES[0])
        yield Measure(f"remedy/{name}/{statistic}", rate.tpr, rate.low, rate.high)


def _released(
    predictions: Predictions,
    references: References | None,
    evidence: Mapping[str, Any],
    rows: np.ndarray,
) -> Iterator[tuple[str, np.ndarray, list[np.ndarray]]]:
    """For each remedy, the logits on these rows of the model and of the references in use."""
    used = evidence.get("reference_logits", ())
    if not isinstance(predictions, Losses):
        for name, remedy in _REMEDIES.items():
            change = functools.partial(remedy, multi_label=predictions.labels.ndim == 2)
            own, *theirs = (in_blocks(change, each[rows]) for each in (evidence["logits"], *used))
            yield name, own, theirs
        return
    outputs = [predictions.outputs]
    if isinstance(references, ReferenceLosses):
        pairs = zip(references.outputs, references.logits, strict=True)
        outputs += [each for each, logits in pairs if any(np.array_equal(logits, u) for u in used)]
    for name, step in ({"none": 0.0} | predictions.steps).items():
        own, *theirs = (predictions.logits_of(each, step)[rows] for each in outputs)
        yield name, own, theirs


def _thinned(contrast: Contrast, most: int) -> tuple[np.ndarray, Contrast]:
    """Some of a contrast's rows, and the contrast as indices into those."""
    halves = [half.thinned(most) for half in (contrast.fitting, contrast.scoring)]
    rows = np.sort(np.concatenate([half.rows for half in halves]))
    fitting, scoring = (_within(half, rows) for half in halves)
    # No threshold is fitted, so the halves stand in for the attack sets, and one for the whole.
    return rows, Contrast(contrast.name, scoring, fitting, scoring, fitting, scoring)


def _within(sample: Sample, rows: np.ndarray) -> Sample:
    return dataclasses.replace(sample, rows=np.searchsorted(rows, sample.rows))
