"""What the name of a metric tells about its values."""

import math
import statistics
from collections.abc import Iterable, Sequence

LOGIT_ACCURACY = "logit_accuracy"
# How ``ai/<attribute>/`` ends for each attacker, and what that attacker sees.
ATTRIBUTE_ATTACKS = {"accuracy": "probabilities", LOGIT_ACCURACY: "logits"}


def metric_range(metric: str) -> tuple[float, float]:
    """The values that a metric can take."""
    if metric.startswith("privacy/"):
        return 0.0, math.inf
    if metric.startswith("match/") and metric.endswith("_rank"):
        return 1.0, math.inf
    if metric.startswith("mi/") and metric.endswith("/advantage"):
        return -1.0, 1.0
    if is_fraction(metric):
        return 0.0, 1.0
    return -math.inf, math.inf


def is_fraction(metric: str) -> bool:
    """Whether a metric is shown as a percentage."""
    shares = ("accuracy/", "balanced_accuracy/", "auc/", "mi/", "ai/", "match/top")
    return metric.startswith(shares)


def over_targets(metric: str, values: Sequence[float]) -> float:
    """One figure from those of the domains left out in turn: their mean, or the worst."""
    return min(values) if metric.endswith("/ood_worst") else statistics.fmean(values)


def flag_of(metric: str) -> str:
    """For a true-positive rate, the metric that is 1 if it rests on too few rows. Else empty."""
    return metric.replace("/tpr@", "/flagged@") if "/tpr@" in metric else ""


def attributes_in(metrics: Iterable[str]) -> list[str]:
    """The attributes that were attacked."""
    return [
        metric.removeprefix("ai/").removesuffix("/accuracy")
        for metric in metrics
        if metric.startswith("ai/") and metric.endswith("/accuracy")
    ]
