"""``comparisons.csv``: every method against every other, wherever they are rivals."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import ATTRIBUTE_ATTACKS, HOLDOUT, RANK, Metric
from jaxdgp.results.record import PlannedRun, data_by_setting
from jaxdgp.results.rows import ComparisonRow
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.statistics.verdicts import Difference, Verdict, judge, judge_alone


class Comparison(NamedTuple):
    """``one`` minus ``other``, judged with all that are set against ``other`` on the metric."""

    variant: str
    metric: Metric
    one: Candidate
    other: Candidate
    test: Difference
    corrected: Verdict


def is_compared(metric: Metric) -> bool:
    if metric.slice:
        return False
    if metric.attack:
        by_loss = (metric.attack, metric.statistic) == ("loss", "accuracy")
        return by_loss or metric.statistic in ("auc", "tpr@0.01")
    if metric.attribute:
        return metric.statistic in ATTRIBUTE_ATTACKS
    on_targets = (
        metric.split_name.partition("@")[0] in ("ood", "ood_permuted") and not metric.domain
    )
    return on_targets or metric in (HOLDOUT, RANK)


def rivals(
    candidates: Sequence[Candidate], runs: Sequence[PlannedRun]
) -> Iterator[tuple[str, Candidate, Candidate]]:
    """Each pair of methods in each variant, after that variant's name.

    A method that lacks a swept key stands in every variant of that key. Methods on different data
    are no rivals.
    """
    data = data_by_setting(runs)
    parts = {key: set(key.variant.split(",")) - {""} for key in candidates}
    for target, variant in dict.fromkeys((key.target, key.variant) for key in candidates):
        fitting = [
            key
            for key in candidates
            if key.target == target and parts[key] <= set(variant.split(","))
        ]
        field = [
            max((key for key in fitting if key.method == method), key=lambda key: len(parts[key]))
            for method in dict.fromkeys(key.method for key in fitting)
        ]
        for one, other in itertools.combinations(field, 2):
            alike = data.get((one.method, one.setting)) == data.get((other.method, other.setting))
            if alike and variant in (one.variant, other.variant):
                yield variant, one, other


def compare_rivals(
    means: Means, runs: Sequence[PlannedRun], metrics: Sequence[Metric]
) -> Iterator[Comparison]:
    """Each pair in both orders."""
    families: dict[tuple[str, Metric, Candidate], dict[Candidate, Difference]] = {}
    for (variant, one, other), metric in itertools.product(rivals(means.candidates, runs), metrics):
        if test := means.compare(one, other, metric):
            # From zero, so that no difference is written as -0.0.
            value, low, high = (None if each is None else 0 - each for each in test.estimate)
            back = test._replace(estimate=Estimate(value or 0.0, high, low))
            families.setdefault((variant, metric, other), {})[one] = test
            families.setdefault((variant, metric, one), {})[other] = back
    for (variant, metric, other), tests in families.items():
        for one, verdict in judge(tests).items():
            yield Comparison(variant, metric, one, other, tests[one], verdict)


def comparison_rows(
    means: Means, runs: Sequence[PlannedRun], datasets: Mapping[tuple[str, str], str]
) -> Iterator[ComparisonRow]:
    """``datasets`` has the name of the data, by method and setting."""
    metrics = list(filter(is_compared, means.metrics))
    for variant, metric, one, other, test, corrected in compare_rivals(means, runs, metrics):
        labels = datasets[one.method, one.setting], one.target, variant, metric.name
        verdicts = judge_alone(test), test.p, corrected
        yield ComparisonRow(*labels, one.method, other.method, *test.estimate, *verdicts)
