"""What is too small to matter, for each kind of metric."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from jaxdgp.results.metrics import RANK, Metric


class Margins(NamedTuple):
    """A study's ``margins``. The first two are differences, and the last two are ratios."""

    accuracy: float = 0.01
    auc: float = 0.01
    tpr: float = 1.25
    mean_rank: float = 1.1

    @classmethod
    def of_config(cls, config: Mapping[str, Any]) -> "Margins":
        return cls(**{k: v for k, v in config.get("margins", {}).items() if k in cls._fields})

    def between(self, metric: Metric, first: float, second: float) -> float:
        """The largest difference between two such values that does not matter."""
        if metric.rate is not None:
            # Below chance, a ratio of two rates is noise.
            return (self.tpr - 1) * max(min(first, second), metric.rate)
        if metric == RANK:
            return (self.mean_rank - 1) * min(first, second)
        if "auc" in (metric.family, metric.statistic):
            return self.auc
        return self.accuracy if metric.is_fraction else 0.0
