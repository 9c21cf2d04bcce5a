"""Results by arm and metric: what every table, figure and sentence of a report reads."""

import dataclasses
import functools
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from jaxdgp.reports import names
from jaxdgp.reports.estimate import Estimate
from jaxdgp.reports.render import text
from jaxdgp.results.rows import MEAN_TARGET, ResultRow, SummaryRow

ACCURACY = "accuracy/ood"
RANK = "match/mean_rank"


def leakage(contrast: str, attack: str = "loss") -> str:
    """The metric of an attack. Headlines use the loss attack, which is fixed before any score."""
    return f"mi/{contrast}/{attack}/accuracy"


class Arm(NamedTuple):
    """One thing that a study compares: all seeds of a method in a variant."""

    method: str
    variant: str
    target: str

    @property
    def setting(self) -> str:
        """The variant, apart from the domain that it leaves out."""
        parts = f",{self.variant},".replace(f",target={self.target},", ",")
        return parts[1:-1]


# By arm and metric, each seed's own estimate.
Seeds = dict[Arm, dict[str, dict[int, Estimate]]]


@dataclasses.dataclass(frozen=True, eq=False)
class Grid:
    """Estimates by arm and metric.

    Attributes:
      counts: how many seeds stand behind each estimate.
    """

    estimates: Mapping[Arm, Mapping[str, Estimate]]
    counts: Mapping[Arm, Mapping[str, int]]
    seeds: Seeds

    @classmethod
    def of_summary(cls, rows: Iterable[SummaryRow]) -> "Grid":
        estimates: dict[Arm, dict[str, Estimate]] = {}
        counts: dict[Arm, dict[str, int]] = {}
        for row in rows:
            if not math.isnan(row.mean):
                arm = Arm(row.method, row.variant, row.target)
                estimate = Estimate(row.mean, row.ci_low, row.ci_high)
                estimates.setdefault(arm, {})[row.metric] = estimate
                counts.setdefault(arm, {})[row.metric] = row.n
        return cls(estimates, counts, {})

    def with_seeds(self, seeds: Seeds) -> "Grid":
        estimates = {arm: dict(each) for arm, each in self.estimates.items()}
        # The summary has no slices, and no interval for one seed's mean over targets.
        for arm, each in estimates.items():
            for metric, values in seeds.get(arm, {}).items():
                if len(values) == 1 and each.get(metric, Estimate(0)).low is None:
                    (each[metric],) = values.values()
                elif metric.endswith(":unbalanced"):
                    each[metric] = Estimate(statistics.fmean(e.value for e in values.values()))
        return Grid(estimates, self.counts, seeds)

    @property
    def arms(self) -> list[Arm]:
        return list(self.estimates)

    @functools.cached_property
    def metrics(self) -> list[str]:
        return list({metric: None for each in self.estimates.values() for metric in each})

    def get(self, arm: Arm, metric: str) -> Estimate | None:
        return self.estimates.get(arm, {}).get(metric)

    def column(self, metric: str) -> list[Estimate | None]:
        return [self.get(arm, metric) for arm in self.arms]

    def having(self, *metrics: str) -> list[Arm]:
        return [arm for arm in self.arms if all(m in self.estimates[arm] for m in metrics)]

    def by_seed(self, arm: Arm, metric: str) -> Mapping[int, Estimate]:
        return self.seeds.get(arm, {}).get(metric, {})

    def value(self, arm: Arm, metric: str) -> float:
        return self.estimates[arm][metric].value

    def seed_count(self, arm: Arm) -> int:
        return max(self.counts[arm].values())

    def only(self, arms: Sequence[Arm]) -> "Grid":
        return dataclasses.replace(self, estimates={arm: self.estimates[arm] for arm in arms})

    @functools.cached_property
    def labels(self) -> dict[Arm, str]:
        """A distinct name for each arm, with only the parts that tell it from the others."""
        keys = {p.split("=")[0] for arm in self.arms for p in arm.setting.split(",") if "=" in p}
        settings_differ = len({arm.setting for arm in self.arms}) > 1
        targets_differ = len({arm.target for arm in self.arms}) > 1
        found: dict[Arm, str] = {}
        for arm in self.arms:
            parts = [short_setting(arm.setting, keys)] if settings_differ else []
            if targets_differ and arm.setting != arm.variant:
                parts.append(f"target {arm.target}")
            detail = ", ".join(filter(None, parts))
            label = names.method(arm.method) + (f" ({detail})" if detail else "")
            found[arm] = f"{label} #{len(found) + 1}" if label in found.values() else label
        return found

    @property
    def headline(self) -> "Grid":
        """The arms to compare: of a study that leaves each domain out, the means over them."""
        means = [a for a in self.arms if a.target == MEAN_TARGET and a.setting == a.variant]
        return self.only(means) if means else self


def short_setting(setting: str, keys: Iterable[str] = ()) -> str:
    """A variant's name, with each dotted key cut to its last word unless two share that."""
    keys = list(keys)
    ends = [key.rpartition(".")[2] for key in keys]
    for key, end in zip(keys, ends, strict=True):
        if ends.count(end) == 1:
            setting = setting.replace(f"{key}=", f"{end}=")
    return text.without_paths(setting)


def estimates_of(rows: Iterable[ResultRow]) -> dict[str, Estimate]:
    """One run's results by metric. A slice is named ``METRIC:SLICE``."""
    return {
        f"{row.metric}:{row.slice}".removesuffix(":"): Estimate(row.value, row.ci_low, row.ci_high)
        for row in rows
        if not math.isnan(row.value)
    }


def seeds_of(runs: Iterable[tuple[Arm, int, Mapping[str, Estimate]]]) -> Seeds:
    """Regroups estimates that come with their arm and seed."""
    seeds: Seeds = {}
    for arm, seed, values in runs:
        for metric, estimate in values.items():
            seeds.setdefault(arm, {}).setdefault(metric, {})[seed] = estimate
    return seeds


def targets_in(metrics: Iterable[str]) -> list[str]:
    """The domains that have a target accuracy of their own."""
    return [m.removeprefix(f"{ACCURACY}/") for m in metrics if m.startswith(f"{ACCURACY}/")]


def is_imbalanced(estimates: Mapping[str, Estimate]) -> bool:
    """Whether class sizes move an accuracy by a point or more, so that it needs company."""
    pairs = [(f"accuracy/{split}", f"balanced_accuracy/{split}") for split in ("holdout", "ood")]
    return any(
        abs(estimates[plain].value - estimates[balanced].value) >= 0.01
        for plain, balanced in pairs
        if plain in estimates and balanced in estimates
    )
