"""Accuracy, AUC, sensitivity, specificity and calibration on each split and domain."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from jaxdgp import attacks
from jaxdgp.evaluation import intervals
from jaxdgp.evaluation.blocks import blocks_of_models
from jaxdgp.evaluation.columns import Records, groups_of_units
from jaxdgp.evaluation.intervals import Share
from jaxdgp.evaluation.ranking import Ranking
from jaxdgp.results.metrics import ECE
from jaxdgp.types import PERMUTED, TARGET_SPLITS, TEST, TRAIN, VAL, Measure, Predictions

_KINDS = ("accuracy", "balanced_accuracy", "auc", "sensitivity", "specificity")
_BINS = 10


def accuracy_measures(
    predictions: Predictions,
    *,
    sources: Sequence[str],
    targets: Sequence[str],
    target_objects: str,
    records: Records | None = None,
) -> list[Measure]:
    """The measures of a run that are named after a split.

    Source splits pool their rows. ``ood`` is the plain mean over target domains, so a large
    target cannot hide a small one. A split without rows has no measure, and one with a single
    class has no AUC. Sensitivity and specificity are for two classes: the second is positive.
    """
    domains, splits = predictions.domains, predictions.splits
    if domains is None or splits is None:
        raise ValueError("Accuracy by split needs predictions with domains and splits.")
    units, groups = records or Records.of(predictions)
    groups = groups_of_units(groups, units)
    measures: list[Measure] = []
    errors: dict[str, list[float]] = {}

    def calibrate(name: str, parts: list[np.ndarray]) -> None:
        logits, labels = predictions.logits, predictions.labels
        errors[name] = [calibration_error(logits[at], labels[at]) for at in parts if at.any()]

    def score(name: str, chosen: np.ndarray) -> dict[str, Share]:
        found = _estimates(predictions, np.flatnonzero(chosen), units)
        if name:
            calibrate(name, [chosen])
            measures.extend(e.measure(f"{kind}/{name}", "", groups) for kind, e in found.items())
        return found

    def mean_of_targets(name: str, chosen: np.ndarray, parts: list[dict[str, Share]]) -> None:
        count = intervals.count_units(units[chosen & np.isin(domains, targets)])
        calibrate(name, [chosen & (domains == target) for target in targets])
        for kind in _KINDS:
            found = [part[kind] for part in parts if kind in part]
            if not found:
                continue
            measures.append(intervals.average(found, count).measure(f"{kind}/{name}", "", groups))
            if name == "ood":
                # Any of the domains may be the truly worst, so each bound is the least of its kind.
                each = np.array([estimate.measure("")[1:4] for estimate in found])
                measures.append(Measure(f"{kind}/ood_worst", *each.min(0).tolist()))

    in_source = np.isin(domains, sources)
    for name, split in (("train", TRAIN), ("val", VAL), ("holdout", TEST)):
        score(name, in_source & (splits == split))
    for source in sources:
        score(f"holdout/{source}", (domains == source) & (splits == TEST))
    counted, permuted = np.isin(splits, TARGET_SPLITS[target_objects]), splits == PERMUTED
    mean_of_targets("ood", counted, [score(f"ood/{t}", counted & (domains == t)) for t in targets])
    mean_of_targets(
        "ood_permuted", permuted, [score("", permuted & (domains == t)) for t in targets]
    )
    errors["ood_worst"] = sorted(errors["ood"])[-1:]
    measures += [Measure(f"{ECE}/{k}", float(np.mean(each))) for k, each in errors.items() if each]
    places = {"accuracy": 0, "balanced_accuracy": 1, "auc": 1}
    return sorted(measures, key=lambda measure: places.get(measure.metric.partition("/")[0], 2))


def named_classes(logits: np.ndarray, threshold: float | None) -> np.ndarray:
    """Each row's likeliest class; or the second of two, if its probability reaches a threshold."""
    if threshold is None:
        return logits.argmax(1)
    return (logits[:, 1] - logits[:, 0] >= special.logit(threshold)).astype(int)


def calibration_error(logits: np.ndarray, labels: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten equal ranges of confidence.

    Guo et al., On Calibration of Modern Neural Networks, 2017. Chance alone leaves a gap, so it
    has no interval: one would seldom hold the truth.
    """
    confidence = special.softmax(logits.astype(float, order="F"), axis=1).max(1)
    bins = np.ceil(confidence * _BINS).astype(int)
    gaps = np.bincount(bins, (logits.argmax(1) == labels) - confidence)
    return float(np.abs(gaps).sum() / len(labels))


def _estimates(predictions: Predictions, rows: np.ndarray, units: np.ndarray) -> dict[str, Share]:
    if not len(rows):
        return {}
    # NumPy adds along a few classes much faster where each class's column is in one piece.
    logits, labels = predictions.logits[rows].astype(float, order="F"), predictions.labels[rows]
    units = units[rows]
    correct = named_classes(logits, predictions.threshold) == labels
    found = {
        "accuracy": intervals.mean(correct, units),
        "balanced_accuracy": intervals.balanced_mean(correct, labels, units),
    }
    present = np.unique(labels)
    for label in present if logits.shape[1] == 2 else ():
        own = labels == label
        found["sensitivity" if label else "specificity"] = intervals.mean(correct[own], units[own])
    if len(present) < 2:
        return found
    if logits.shape[1] == 2:
        odds = attacks.margin(logits, np.ones_like(labels))
        return found | {"auc": Ranking(odds, 2.0 * labels - 1, units).auc()}
    # Each class against the rest, some at a time.
    scores = special.log_softmax(logits, axis=1).T.astype(np.float32)
    blocks = [present[at] for at in blocks_of_models(len(present), len(rows), on_cpu=True)]
    each = [Ranking(scores[at], 2.0 * (labels == at[:, None]) - 1, units).auc() for at in blocks]
    return found | {"auc": intervals.average(each, intervals.count_units(units))}
