"""A metric's name, taken apart, and what it tells about the values."""

import math
from collections.abc import Container, Iterable, Mapping

from jaxdgp.config.attacks import BEST
from jaxdgp.results.statistics.estimate import Estimate

# A statistic of a best attack, with the name of the attack that it stood for after it.
WON_BY = "won_by/"
LOGIT_ACCURACY = "logit_accuracy"
# How ``ai/<attribute>/`` ends for each attacker, and what that attacker sees.
ATTRIBUTE_ATTACKS = {"accuracy": "probabilities", LOGIT_ACCURACY: "logits"}

ECE = "calibration/ece"
_ON_SPLITS = ("accuracy", "balanced_accuracy", "auc", "sensitivity", "specificity", ECE)
_SPLITS = ("train", "val", "holdout", "ood", "ood_worst", "ood_permuted")


class Metric(str):
    """A name of one of the forms below, with ``:SLICE`` after it for a part of the rows.

    ``FAMILY/SPLIT[/DOMAIN]``, ``mi/CONTRAST/ATTACK/STATISTIC``, ``ai/ATTRIBUTE/STATISTIC``, or
    any other ``FAMILY/STATISTIC``. The parts that its form lacks are empty.
    """

    name: str
    family: str
    split_name = domain = contrast = attack = attribute = statistic = slice = ""

    def __new__(cls, name: str, slice: str = "") -> "Metric":
        self = super().__new__(cls, f"{name}:{slice}" if slice else name)
        self.name, self.slice = str(name), slice
        self.family = ECE if name.startswith(f"{ECE}/") else name.partition("/")[0]
        rest = name[len(self.family) + 1 :]
        # The names of domains and attributes are the user's, and may hold a slash. `sensitivity/`
        # also holds a learner's sensitivity to one row, which is of no split.
        if self.family in _ON_SPLITS and rest.partition("/")[0].partition("@")[0] in _SPLITS:
            self.split_name, _, self.domain = rest.partition("/")
        elif self.family == "mi":
            self.contrast, _, rest = rest.partition("/")
            self.attack, _, self.statistic = rest.partition("/")
        elif self.family == "ai":
            self.attribute, _, self.statistic = rest.rpartition("/")
        else:
            self.statistic = rest
        return self

    @property
    def is_other(self) -> bool:
        """Whether it is about neither a split nor an attack."""
        return not (self.split_name or self.contrast or self.attribute)

    @property
    def is_fraction(self) -> bool:
        top = self.family == "match" and self.statistic.startswith("top")
        return top or self.family == "remedy" or not self.is_other

    @property
    def limits(self) -> tuple[float, float]:
        """The values that it can take."""
        if self.family == "privacy":
            return 0.0, math.inf
        if self.family == "match" and self.statistic.endswith("_rank"):
            return 1.0, math.inf
        if self.is_fraction or self.name in (NAMED, WRONGLY_NAMED):
            return -1.0 if self.statistic == "advantage" else 0.0, 1.0
        return -math.inf, math.inf

    @property
    def rate(self) -> float | None:
        """The false-positive rate at which it was measured."""
        return float(self.statistic[4:]) if self.statistic.startswith(("tpr@", "fpr@")) else None

    @property
    def flag(self) -> "Metric | None":
        """For a true-positive rate, the metric that is 1 if it rests on too few rows."""
        if not self.statistic.startswith("tpr@"):
            return None
        return Metric(self.name.replace("/tpr@", "/flagged@"), self.slice)


ACCURACY, HOLDOUT, PERMUTED = (Metric(f"accuracy/{s}") for s in ("ood", "holdout", "ood_permuted"))
EPSILON = Metric("privacy/epsilon")
THRESHOLD = Metric("decision/threshold")
# Of a fleet's kept models, or of a snapshot, whose number is the slice.
STEP, HAS_PENALTY = Metric("train/step"), Metric("train/has_penalty")
RANK, CHANCE_RANK = Metric("match/mean_rank"), Metric("match/chance_rank")


def on_split(split: str, family: str = "accuracy") -> Metric:
    return Metric(f"{family}/{split}")


def leakage(contrast: str, attack: str = "loss", statistic: str = "accuracy") -> Metric:
    """Of membership. Headlines use the loss attack, which is fixed before any score."""
    return Metric(f"mi/{contrast}/{attack}/{statistic}")


FOUND = leakage("iid", BEST, "tpr@0.01")
# In a fleet, each with a group as its slice: the members and the non-members whom that attack
# names, and how far the gap between the two exceeds that of all other records.
NAMED, WRONGLY_NAMED, ABOVE_REST = (
    f"exposure/{s}" for s in ("found", "wrongly_named", "above_rest")
)


def inference(attribute: str, statistic: str, slice: str = "") -> Metric:
    return Metric(f"ai/{attribute}/{statistic}", slice)


def attacks_in(metrics: Iterable[Metric]) -> list[str]:
    return list({metric.attack: None for metric in metrics if metric.attack})


def attributes_in(metrics: Iterable[Metric]) -> list[str]:
    return [m.attribute for m in metrics if m.attribute and m == inference(m.attribute, "accuracy")]


def targets_in(metrics: Iterable[Metric]) -> dict[str, Metric]:
    """The domains that have a target accuracy of their own."""
    return {m.domain: m for m in metrics if m.domain and m == on_split(f"ood/{m.domain}")}


def is_imbalanced(values: Mapping[Metric, Estimate]) -> bool:
    """Whether class sizes move an accuracy by a point or more, so that it needs company."""
    pairs = [(on_split(name), on_split(name, "balanced_accuracy")) for name in ("holdout", "ood")]
    return any(
        abs(values[plain].value - values[balanced].value) >= 0.01
        for plain, balanced in pairs
        if plain in values and balanced in values
    )


def selected_by(values: Container[str], metric: str) -> str:
    """What stands for an accuracy when models are selected.

    A model with a threshold is of a rare outcome, where the most accurate may find no case.
    """
    area = metric.replace("accuracy", "auc")
    return area if THRESHOLD in values and area in values else metric
