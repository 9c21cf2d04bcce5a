"""Means over models and over targets: the one place where results are averaged."""

import dataclasses
import functools
import itertools
import math
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxdgp.results.errors import StoredErrors
from jaxdgp.results.frontier import budget_metrics, snapshots_in, within_budget
from jaxdgp.results.margins import Margins
from jaxdgp.results.metrics import ACCURACY, STEP, Metric, on_split
from jaxdgp.results.record import PlannedRun, data_by_setting
from jaxdgp.results.rows import MEAN_TARGET, FrontierRow, ResultRow, SummaryRow, Values
from jaxdgp.results.statistics import comparisons
from jaxdgp.results.statistics.draws import Draw, Draws, as_draw, blend, draws_of
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.statistics.noise import Mean, plausible_means, weighted_sum
from jaxdgp.results.statistics.verdicts import Difference
from jaxdgp.types import Errors

LEAST_TO_CORRELATE = 8


class Candidate(NamedTuple):
    """One thing that a study compares: all models of a method in a variant."""

    method: str
    variant: str
    target: str

    @property
    def setting(self) -> str:
        """The variant, apart from the domain that it leaves out."""
        return f",{self.variant},".replace(f",target={self.target},", ",")[1:-1]

    @property
    def over_targets(self) -> "Candidate":
        """Its mean over the domains left out in turn."""
        return Candidate(self.method, self.setting, MEAN_TARGET)


ByCandidate = dict[Candidate, dict[Metric, dict[int, Draw]]]
Picks = dict[tuple[Candidate, Metric], tuple[Candidate, str]]


@dataclasses.dataclass(frozen=True, eq=False)
class Means:
    """By candidate and metric: the mean, how many models it is of, and its draws.

    Attributes:
      fleet: whether a draw is a pair of a fleet's models, and not a seed.
      picks: the candidate and the snapshot behind an accuracy within a limit on leakage.
    """

    estimates: dict[Candidate, dict[Metric, Estimate]]
    counts: dict[Candidate, dict[Metric, int]]
    all_draws: ByCandidate
    fleet: bool = False
    margins: Margins = dataclasses.field(default_factory=Margins)
    picks: Picks = dataclasses.field(default_factory=dict)

    @staticmethod
    def of_rows(rows: Iterable[SummaryRow], results: Iterable[ResultRow] = ()) -> "Means":
        """Stored means, and those of any ``results`` that the stored ones lack."""
        runs = ((Candidate(r.method, r.variant, r.target), [r], StoredErrors()) for r in results)
        means = _of_draws(*_regroup(runs))
        for row in rows:
            if not math.isnan(row.mean):
                key, metric = Candidate(row.method, row.variant, row.target), Metric(row.metric)
                estimate = Estimate(row.mean, row.ci_low, row.ci_high)
                means.estimates.setdefault(key, {})[metric] = estimate
                means.counts.setdefault(key, {})[metric] = row.n
        return means

    @staticmethod
    def of_model(values: Values, method: str = "") -> "Means":
        """One model's results."""
        draws = {metric: {0: as_draw(each)} for metric, each in values.items()}
        key = Candidate(method, "", "")
        return Means({key: dict(values)}, {key: dict.fromkeys(values, 1)}, {key: draws})

    @property
    def candidates(self) -> list[Candidate]:
        return list(self.estimates)

    @functools.cached_property
    def metrics(self) -> list[Metric]:
        return list({metric: None for each in self.estimates.values() for metric in each})

    @functools.cached_property
    def headline(self) -> "Means":
        """What to compare: of a study that leaves each domain out, the means over them."""
        overall = [each for each in self.estimates if each == each.over_targets]
        return self.only(overall) if overall else self

    def get(self, candidate: Candidate, metric: Metric) -> Estimate | None:
        return self.estimates.get(candidate, {}).get(metric)

    def value(self, candidate: Candidate, metric: Metric) -> float:
        return self.estimates[candidate][metric].value

    def column(self, metric: Metric) -> list[Estimate | None]:
        return [each.get(metric) for each in self.estimates.values()]

    def having(self, *metrics: Metric) -> list[Candidate]:
        return [key for key, each in self.estimates.items() if all(m in each for m in metrics)]

    def draws(self, candidate: Candidate, metric: Metric) -> Mapping[int, Draw]:
        return self.all_draws.get(candidate, {}).get(metric, {})

    def standard_error(self, candidate: Candidate, metric: Metric) -> float | None:
        """Over the draws alone, as papers give it."""
        values = [each.value for each in self.draws(candidate, metric).values()]
        return statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else None

    def is_flagged(self, candidate: Candidate, metric: Metric) -> bool:
        """Whether it is a rate that rests on too few non-members to drive a verdict."""
        flag = self.get(candidate, metric.flag) if metric.flag else None
        return bool(flag and flag.value)

    def is_constant(self, candidate: Candidate) -> bool:
        """Whether its outputs ignore its inputs, so that it has nothing to leak."""
        auc = self.get(candidate, on_split("holdout", "auc"))
        return auc is not None and auc.value == 0.5

    def difference(self, one: Candidate, other: Candidate, metric: Metric) -> Mean | None:
        return weighted_sum([(1, self.draws(one, metric)), (-1, self.draws(other, metric))])

    def against_zero(self, candidate: Candidate, metric: Metric) -> Difference | None:
        mean = weighted_sum([(1, self.draws(candidate, metric))])
        return mean and comparisons.against_zero(mean)

    def margin(self, one: Candidate, other: Candidate, metric: Metric) -> float:
        return self.margins.between(metric, self.value(one, metric), self.value(other, metric))

    def compare(self, one: Candidate, other: Candidate, metric: Metric) -> Difference | None:
        """``one`` minus ``other``, for `judge`. None if they share no draw."""
        if (mean := self.difference(one, other, metric)) is None:
            return None
        if self.is_flagged(one, metric) or self.is_flagged(other, metric):
            return Difference(mean.estimate, 1.0)
        return comparisons.against_zero(mean, self.margin(one, other, metric))

    def ordinary(self, *metrics: Metric) -> list[Candidate]:
        """Those that have the metrics, but for the noisy and the constant, which aim elsewhere."""
        marks = Metric("privacy/noise_multiplier"), Metric("privacy/epsilon")
        noisy = [key for mark in marks for key in self.having(mark)]
        return [k for k in self.having(*metrics) if k not in noisy and not self.is_constant(k)]

    def samples(self, *metrics: Metric) -> np.ndarray | None:
        """``[metrics, samples, candidates]``: the means, then any others that the noise allows.

        They are of the `ordinary` candidates, and None if those are too few for a correlation.
        """
        field = self.ordinary(*metrics)
        if len({key.method for key in field}) < LEAST_TO_CORRELATE:
            return None
        places = list(itertools.product(field, metrics))
        found = np.array([[self.value(*place) for place in places]])
        if (others := plausible_means([self.draws(*place) for place in places])) is not None:
            found = np.concatenate([found, others])
        return found.reshape(len(found), len(field), len(metrics)).transpose(2, 0, 1)

    def seed_count(self, candidate: Candidate) -> int:
        return max(self.counts[candidate].values())

    def seed_counts(self, candidate: Candidate, metrics: Iterable[Metric]) -> list[int]:
        """They differ where some seed could not measure a metric."""
        own = self.counts[candidate]
        return [own[metric] for metric in metrics if metric in own] or [self.seed_count(candidate)]

    def only(self, candidates: Sequence[Candidate]) -> "Means":
        return dataclasses.replace(self, estimates={key: self.estimates[key] for key in candidates})


def average(
    runs: Sequence[PlannedRun],
    results: Mapping[str, Sequence[ResultRow]],
    errors: Mapping[str, StoredErrors],
    margins: Margins,
    budgets: Sequence[float] = (),
) -> Means:
    """The means of ``results``. They and ``errors`` are by run name. ``runs`` holds all runs."""
    stored = {name: errors.get(name, StoredErrors()) for name in results}
    draws, counts = _regroup(
        (Candidate(run.method, run.searched_variant, rows[0].target), rows, stored[run.name])
        for run in runs
        if (rows := results.get(run.name))
    )
    fleet = any(each.paired for each in stored.values())
    picks = _picks(runs, draws, budgets) if budgets else {}
    for (key, metric), (picked, part) in picks.items():
        draws[key][metric] = draws[picked][Metric(ACCURACY, part)]
        counts[key][metric] = counts[picked][Metric(ACCURACY, part)]
    overall = _over_targets(runs, draws)
    for key, own in overall.items():
        counts[key] = {metric: (2 if fleet else 1) * len(each) for metric, each in own.items()}
    means = _of_draws(draws | overall, counts)
    return dataclasses.replace(means, fleet=fleet, margins=margins, picks=picks)


def _picks(runs: Sequence[PlannedRun], draws: ByCandidate, budgets: Sequence[float]) -> Picks:
    """A method's variants on the same data share one.

    Each target has its own, since one fold's validation rows are of another's target.
    """
    data = data_by_setting(runs)
    picks: Picks = {}
    groups: dict[tuple[str, ...], dict[Candidate, dict[Metric, float]]] = {}
    for key, own in draws.items():
        group = key.method, key.target, repr(data.get((key.method, key.setting)))
        values = {m: statistics.fmean(d.value for d in each.values()) for m, each in own.items()}
        groups.setdefault(group, {})[key] = values
    for variants in groups.values():
        for metric, budget in budget_metrics(budgets).items():
            if pick := within_budget(variants, budget):
                picks |= {(key, metric): pick for key in variants}
    return picks


def _of_draws(draws: ByCandidate, counts: dict[Candidate, dict[Metric, int]]) -> Means:
    estimates = {
        key: {metric: mean_of(metric, each) for metric, each in own.items()}
        for key, own in draws.items()
    }
    return Means(estimates, counts, draws)


def mean_of(metric: Metric, draws: Draws) -> Estimate:
    """The mean and its interval, within the values that the metric can take."""
    estimate, (least, most) = comparisons.mean_of(draws), metric.limits
    if len(draws) == 1 or estimate.low is None:
        return estimate
    mean, (low, high) = estimate.value, estimate.span()
    return Estimate(mean, min(max(low, least), mean), max(min(high, most), mean))


def datasets_of(
    runs: Sequence[PlannedRun], results: Mapping[str, Sequence[ResultRow]]
) -> dict[tuple[str, str], str]:
    """The name of the data, by method and setting."""
    return {(r.method, r.setting): results[r.name][0].dataset for r in runs if results.get(r.name)}


def summarise(
    means: Means,
    runs: Sequence[PlannedRun],
    datasets: Mapping[tuple[str, str], str],
    selection: str,
) -> Iterator[SummaryRow]:
    """The rows of ``summary.csv``. ``selection`` is the rule that chose the runs."""
    in_turn = {Candidate(r.method, r.setting, MEAN_TARGET) for r in runs if r.target is not None}
    for key, values in means.estimates.items():
        labels = datasets[key.method, key.setting], key.target, key.method, key.variant, selection
        for metric, estimate in values.items():
            n = means.counts[key][metric]
            # The file leaves out the bounds of one seed's mean over targets: they are only rough.
            shown = Estimate(estimate.value) if n == 1 and key in in_turn else estimate
            if not metric.slice:
                yield SummaryRow(*labels, metric.name, *shown, n)


def frontier_rows(means: Means, datasets: Mapping[tuple[str, str], str]) -> Iterator[FrontierRow]:
    """The rows of ``frontier.csv``. A mean over targets has the mean of their steps."""
    for key, values in means.estimates.items():
        labels = datasets[key.method, key.setting], key.target, key.method, key.variant
        for part in snapshots_in(values):
            step = round(values[Metric(STEP, part)].value)
            for metric, estimate in values.items():
                if metric.slice == part and metric.family != STEP.family:
                    yield FrontierRow(*labels, step, metric.name, *estimate)


def _regroup(
    runs: Iterable[tuple[Candidate, Sequence[ResultRow], StoredErrors]],
) -> tuple[ByCandidate, dict[Candidate, dict[Metric, int]]]:
    """The draws, and how many models they hold."""
    values: dict[tuple[Candidate, Metric], dict[int, Estimate]] = {}
    errors: dict[tuple[Candidate, Metric], dict[int, Errors]] = {}
    last: dict[Candidate, StoredErrors] = {}
    metric_of = functools.cache(Metric)
    for key, rows, stored in runs:
        last[key] = stored
        for row in rows:
            if not math.isnan(row.value):
                place = key, metric_of(row.metric, row.slice)
                estimate = Estimate(row.value, row.ci_low, row.ci_high)
                values.setdefault(place, {})[row.seed] = estimate
                if own := stored.errors.get(place[1], {}).get(row.seed):
                    errors.setdefault(place, {})[row.seed] = own
    draws: ByCandidate = {}
    counts: dict[Candidate, dict[Metric, int]] = {}
    for (key, metric), each in values.items():
        fleet = last[key].left_out.get(metric, ()), last[key].paired
        draws.setdefault(key, {})[metric] = draws_of(each, errors.get((key, metric)), *fleet)
        counts.setdefault(key, {})[metric] = len(each)
    return draws, counts


def _over_targets(runs: Sequence[PlannedRun], draws: ByCandidate) -> ByCandidate:
    """Each draw's mean over the domains left out in turn, of what it has for every one of them."""
    parts: dict[Candidate, dict[str, dict[Metric, dict[int, Draw]]]] = {}
    for run in runs:
        if run.target is not None:
            key = Candidate(run.method, run.searched_variant, run.target)
            parts.setdefault(key.over_targets, {})[run.target] = draws.get(key, {})
    means: ByCandidate = {}
    for key, by_target in parts.items():
        for metric, first in next(iter(by_target.values())).items():
            found = [each.get(metric, {}) for each in by_target.values()]
            for seed in (seed for seed in first if all(seed in each for each in found)):
                own = [each[seed] for each in found]
                mean = _worst(own, metric) if metric.split_name == "ood_worst" else blend(own)
                means.setdefault(key, {}).setdefault(metric, {})[seed] = mean
    return means


def _worst(draws: Sequence[Draw], metric: Metric) -> Draw:
    """Any of the domains may be the truly worst, so each bound is the worst of its kind."""
    worst = max if metric.startswith("calibration/") else min
    columns = zip(*((each.value, *each.estimate.span()) for each in draws), strict=True)
    estimate = Estimate(*map(worst, columns))
    return worst(draws, key=lambda each: each.value)._replace(estimate=estimate)
