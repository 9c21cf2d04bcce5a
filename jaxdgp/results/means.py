"""Means over seeds and over targets: the one place where results are averaged."""

import dataclasses
import functools
import math
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from jaxdgp.results.metrics import Metric
from jaxdgp.results.record import PlannedRun
from jaxdgp.results.rows import MEAN_TARGET, ResultRow, SummaryRow, estimates_of
from jaxdgp.statistics.comparisons import BySeed, t_test
from jaxdgp.statistics.estimate import Estimate


class Candidate(NamedTuple):
    """One thing that a study compares: all seeds of a method in a variant."""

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


Seeds = dict[Candidate, dict[Metric, dict[int, Estimate]]]


@dataclasses.dataclass(frozen=True, eq=False)
class Means:
    """By candidate and metric: the mean, how many seeds it is of, and each seed's own estimate."""

    estimates: dict[Candidate, dict[Metric, Estimate]]
    counts: dict[Candidate, dict[Metric, int]]
    seeds: Seeds

    @staticmethod
    def of_rows(rows: Iterable[SummaryRow], results: Iterable[ResultRow] = ()) -> "Means":
        """Stored means, and those of any ``results`` that the stored ones lack."""
        runs = ((Candidate(r.method, r.variant, r.target), r.seed, [r]) for r in results)
        means = _of_seeds(_regroup(runs))
        for row in rows:
            if not math.isnan(row.mean):
                key, metric = Candidate(row.method, row.variant, row.target), Metric(row.metric)
                estimate = Estimate(row.mean, row.ci_low, row.ci_high)
                means.estimates.setdefault(key, {})[metric] = estimate
                means.counts.setdefault(key, {})[metric] = row.n
        return means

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

    def by_seed(self, candidate: Candidate, metric: Metric) -> BySeed:
        return self.seeds.get(candidate, {}).get(metric, {})

    def standard_error(self, candidate: Candidate, metric: Metric) -> float | None:
        values = [each.value for each in self.by_seed(candidate, metric).values()]
        return statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else None

    def seed_count(self, candidate: Candidate) -> int:
        return max(self.counts[candidate].values())

    def seed_counts(self, candidate: Candidate, metrics: Iterable[Metric]) -> list[int]:
        """They differ where some seed could not measure a metric."""
        own = self.counts[candidate]
        return [own[metric] for metric in metrics if metric in own] or [self.seed_count(candidate)]

    def only(self, candidates: Sequence[Candidate]) -> "Means":
        return dataclasses.replace(self, estimates={key: self.estimates[key] for key in candidates})


def average(runs: Sequence[PlannedRun], results: Mapping[str, Sequence[ResultRow]]) -> Means:
    """The means of ``results``, which are by run name. ``runs`` holds the unfinished ones too."""
    seeds = _regroup(
        (Candidate(run.method, run.searched_variant, rows[0].target), run.seed, rows)
        for run in runs
        if (rows := results.get(run.name))
    )
    return _of_seeds(seeds | _over_targets(runs, seeds))


def _of_seeds(seeds: Seeds) -> Means:
    return Means(
        {
            key: {metric: mean_of(metric, list(each.values())) for metric, each in own.items()}
            for key, own in seeds.items()
        },
        {key: {metric: len(each) for metric, each in own.items()} for key, own in seeds.items()},
        seeds,
    )


def mean_of(metric: Metric, seeds: Sequence[Estimate]) -> Estimate:
    """The mean with Student's interval, or a single seed's own estimate."""
    if len(seeds) == 1:
        return seeds[0]
    values = [each.value for each in seeds]
    if not all(map(math.isfinite, values)):
        return Estimate(sum(values))
    estimate, (least, most) = t_test(values).estimate, metric.limits
    mean, (low, high) = estimate.value, estimate.span()
    return Estimate(mean, min(max(low, least), mean), max(min(high, most), mean))


def summarise(
    runs: Sequence[PlannedRun], results: Mapping[str, Sequence[ResultRow]], selection: str
) -> Iterator[SummaryRow]:
    """`average` as the rows of ``summary.csv``. ``selection`` is the rule that chose the runs."""
    means = average(runs, results)
    datasets = {
        (r.method, r.setting): results[r.name][0].dataset for r in runs if results.get(r.name)
    }
    in_turn = {Candidate(r.method, r.setting, MEAN_TARGET) for r in runs if r.target is not None}
    for key, values in means.estimates.items():
        labels = datasets[key.method, key.setting], key.target, key.method, key.variant, selection
        for metric, estimate in values.items():
            n = means.counts[key][metric]
            # The file leaves out the bounds of one seed's mean over targets: they are only rough.
            shown = Estimate(estimate.value) if n == 1 and key in in_turn else estimate
            if not metric.slice:
                yield SummaryRow(*labels, metric.name, *shown, n)


def _regroup(runs: Iterable[tuple[Candidate, int, Sequence[ResultRow]]]) -> Seeds:
    seeds: Seeds = {}
    for candidate, seed, rows in runs:
        for metric, estimate in estimates_of(rows).items():
            seeds.setdefault(candidate, {}).setdefault(metric, {})[seed] = estimate
    return seeds


def _over_targets(runs: Sequence[PlannedRun], seeds: Seeds) -> Seeds:
    """Each seed's mean over the domains left out in turn, of what it has for every one of them."""
    parts: dict[Candidate, dict[str, dict[Metric, dict[int, Estimate]]]] = {}
    for run in runs:
        if run.target is not None:
            key = Candidate(run.method, run.searched_variant, run.target)
            parts.setdefault(key.over_targets, {})[run.target] = seeds.get(key, {})
    means: Seeds = {}
    for key, by_target in parts.items():
        for metric, first in next(iter(by_target.values())).items():
            found = [each.get(metric, {}) for each in by_target.values()]
            for seed in (seed for seed in first if all(seed in each for each in found)):
                # The runs share rows. The mean of their bounds is wide enough whatever that does.
                columns = zip(*((e[seed].value, *e[seed].span()) for e in found), strict=True)
                combine = min if metric.split_name == "ood_worst" else statistics.fmean
                mean = Estimate(*(combine(column) for column in columns))
                means.setdefault(key, {}).setdefault(metric, {})[seed] = mean
    return means
