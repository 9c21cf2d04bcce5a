"""Each method's path of accuracy against leakage, and its best point within a limit on leakage."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from jaxdgp.results.metrics import (
    ACCURACY,
    FOUND,
    HAS_PENALTY,
    STEP,
    Metric,
    selected_by,
)

_Key = TypeVar("_Key")


def snapshots_in(metrics: Mapping[Metric, object]) -> Iterator[str]:
    """The slices of a candidate's snapshots, from the earliest."""
    return (metric.slice for metric in metrics if metric.name == STEP and metric.slice)


def within_budget(
    variants: Mapping[_Key, Mapping[Metric, float]], budget: float
) -> tuple[_Key, str] | None:
    """The variant and the slice that do best on source validation, of those that leak no more.

    The slice of a kept model is empty. No figure of a target is read.
    """
    scores = {}
    for key, values in variants.items():
        judge = selected_by(values, "accuracy/val")
        for part in (*snapshots_in(values), ""):
            score, found = (values.get(Metric(each, part)) for each in (judge, FOUND))
            counts = values.get(Metric(HAS_PENALTY, part), 1) and Metric(ACCURACY, part) in values
            if counts and score is not None and found is not None and found <= budget:
                scores[key, part] = score
    return max(scores, key=scores.__getitem__, default=None)


def budget_metrics(budgets: Sequence[float]) -> dict[Metric, float]:
    return {Metric(f"{ACCURACY}@{budget:g}"): budget for budget in budgets}
