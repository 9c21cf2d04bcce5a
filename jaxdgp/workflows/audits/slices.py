"""Who leaks: the attacks again, within each class, domain, attribute value and correctness."""

from collections.abc import Iterator

import numpy as np

from jaxdgp.evaluation.attackers import leading_attacks
from jaxdgp.evaluation.attributes import MOST_VALUES
from jaxdgp.evaluation.contrasts import Contrast, Sample
from jaxdgp.evaluation.leakage import Leakage
from jaxdgp.evaluation.membership import is_flagged
from jaxdgp.evaluation.sides import Stack
from jaxdgp.results.metrics import Metric
from jaxdgp.types import Measure, Predictions


def slice_measures(predictions: Predictions, leakage: Leakage, notes: list[str]) -> list[Measure]:
    """The AUC and true-positive rates of the attacks that are `leading_attacks`."""
    if len(predictions.class_names) > MOST_VALUES:
        notes.append(f"Only the {MOST_VALUES} most common classes have a slice of their own.")
    measures: list[Measure] = []
    for name, contrast in leakage.design.contrasts.items():
        if name == "canary":
            continue
        scores = leakage.scores[name]
        for title, chosen in _slices(predictions, leakage, contrast, leakage.evidence["correct"]):
            whole = contrast.whole.take(chosen)
            for attack in leading_attacks(scores):
                fair = (
                    whole.take(~leakage.design.fitting[whole.rows]) if attack.is_fitted else whole
                )
                if 0 not in fair.sizes:
                    prefix = f"mi/{name}/{attack.name}"
                    (found,) = Stack([fair], leakage.records).measure(scores[attack][None])[1]
                    named = (Measure(prefix + m.metric, *m[1:4], slice=title) for m in found)
                    measures += (_without_lucky_bound(each, fair) for each in named)
    return measures


def _without_lucky_bound(measure: Measure, sample: Sample) -> Measure:
    """One member in n + 1 beats n non-members by luck, so a few prove no rate above chance."""
    metric = Metric(measure.metric)
    few = metric.flag and metric.rate and is_flagged(sample, metric.rate)
    return measure._replace(ci_low=0.0) if few else measure


def _slices(
    predictions: Predictions, leakage: Leakage, contrast: Contrast, correct: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    rows, names = contrast.whole.rows, predictions.class_names
    word = "class" if getattr(predictions, "target", None) is None else "target"
    labels = predictions.labels[rows]
    labels = labels > 0 if labels.ndim == 2 else labels
    counts = labels.sum(0) if labels.ndim == 2 else np.bincount(labels)
    for code in np.sort(np.argsort(-counts, kind="stable")[:MOST_VALUES]):
        if len(names) > 1 or not predictions.loss_only:
            yield f"{word}={names[code]}", labels[:, code] if labels.ndim == 2 else labels == code
    for attribute in leakage.attributes:
        codes = attribute.codes[rows]
        # A target domain has no members of its own, so it is set against the whole other side.
        across = attribute.name == "domain" and contrast.name in ("ood", "shift")
        for code, value in sorted(enumerate(attribute.values), key=lambda item: item[1]):
            chosen = codes == code
            yield (
                f"{attribute.name}={value}",
                chosen | contrast.whole.positive if across else chosen,
            )
    if not predictions.loss_only:
        yield "correct=yes", correct[rows]
        yield "correct=no", ~correct[rows]
