"""The one figure of leakage that a report leads with."""

from typing import NamedTuple

from jaxdgp.config.attacks import BEST
from jaxdgp.results.means import Means
from jaxdgp.results.metrics import FOUND, Metric, leakage

STRONGER = (
    "Add `--config.run.attacks.reference_models=8` to this command, or `--config.fleet=16` in a "
    "new folder, which settles more for its cost."
)


class Leak(NamedTuple):
    """A metric on `iid`, what chance scores, and the attack's name."""

    metric: Metric
    chance: float
    attack: str

    @property
    def title(self) -> str:
        """For an axis or a column."""
        titles = {"accuracy": "Loss attack accuracy", "auc": f"AUC of {self.attack}"}
        return titles.get(self.metric.statistic, "Members found at 1% false positives")

    @property
    def is_weak(self) -> bool:
        return self.metric.attack == "loss"


def leaks_by_contrast(means: Means) -> dict[str, Leak]:
    """What to set against accuracy: the headline where there is one, or else the papers' attack."""
    if (leak := headline_leak(means)) and not leak.is_weak:
        return {"iid": leak}
    return {name: Leak(leakage(name), 0.5, "the loss attack") for name in ("ood", "iid")}


def headline_leak(means: Means) -> Leak | None:
    """The share of members found by the best attack, or the nearest that the study has."""
    if (field := means.having(FOUND)) and not any(means.is_flagged(key, FOUND) for key in field):
        return Leak(FOUND, 0.01, "the best attack")
    if means.having(auc := leakage("iid", BEST, "auc")):
        return Leak(auc, 0.5, "the best attack")
    return Leak(leakage("iid"), 0.5, "the loss attack") if means.having(leakage("iid")) else None
