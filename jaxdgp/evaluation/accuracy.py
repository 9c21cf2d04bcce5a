"""Accuracy, balanced accuracy and AUC on each split and domain."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from jaxdgp import attacks
from jaxdgp.evaluation import intervals
from jaxdgp.evaluation.columns import groups_of_units, record_groups, unit_codes
from jaxdgp.evaluation.intervals import Estimate
from jaxdgp.types import PERMUTED, TARGET_SPLITS, TEST, TRAIN, VAL, Measure, Predictions


def accuracy_measures(
    predictions: Predictions, *, sources: Sequence[str], targets: Sequence[str], target_objects: str
) -> list[Measure]:
    """The ``accuracy/``, ``balanced_accuracy/`` and ``auc/`` measures of a run.

    Source splits pool their rows. ``ood`` is the plain mean over target domains, so a large
    target cannot hide a small one. A split without rows has no measure, and one with a single
    class has no AUC.
    """
    domains, splits = predictions.domains, predictions.splits
    if domains is None or splits is None:
        raise ValueError("Accuracy by split needs predictions with domains and splits.")
    units = unit_codes(predictions)
    groups = groups_of_units(record_groups(predictions), units)
    measures: list[Measure] = []

    def score(name: str, chosen: np.ndarray) -> dict[str, Estimate]:
        found = _estimates(predictions, np.flatnonzero(chosen), units)
        if name:
            measures.extend(e.measure(f"{kind}/{name}", "", groups) for kind, e in found.items())
        return found

    def mean_of_targets(name: str, chosen: np.ndarray, parts: list[dict[str, Estimate]]) -> None:
        count = intervals.count_units(units[chosen & np.isin(domains, targets)])
        for kind in ("accuracy", "balanced_accuracy", "auc"):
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
    return sorted(measures, key=lambda measure: not measure.metric.startswith("accuracy/"))


def _estimates(
    predictions: Predictions, rows: np.ndarray, units: np.ndarray
) -> dict[str, Estimate]:
    if not len(rows):
        return {}
    logits, labels = predictions.logits[rows].astype(np.float64), predictions.labels[rows]
    units = units[rows]
    correct = logits.argmax(1) == labels
    found = {
        "accuracy": intervals.mean(correct, units),
        "balanced_accuracy": intervals.balanced_mean(correct, labels, units),
    }
    present = np.unique(labels)
    if len(present) < 2:
        return found
    weights = np.ones(len(rows))
    if logits.shape[1] == 2:
        odds = attacks.margin(logits, np.ones_like(labels))
        return found | {"auc": intervals.Ranking(odds, labels == 1, units, weights).auc()}
    scores = special.log_softmax(logits, axis=1)
    each = [intervals.Ranking(scores[:, c], labels == c, units, weights).auc() for c in present]
    return found | {"auc": intervals.average(each, intervals.count_units(units))}
