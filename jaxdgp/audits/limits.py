"""``--fail-above``: limits on metrics, for a release pipeline."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jaxdgp.errors import InputError, require_choice, unknown
from jaxdgp.results.metrics import flag_of

_LOG = logging.getLogger(__name__)

_MEMBERSHIP = {
    "contrast": ("ood", "iid", "shift", "all"),
    "attack": (
        *("classifier", "loss", "entropy", "modified_entropy", "bounded_loss"),
        *("lira", "lira_offline", "rmia", "baseline"),
    ),
    "statistic": ("accuracy", "advantage", "auc", "tpr@0.01", "tpr@0.001"),
}
_EPSILON = "privacy/epsilon_lower_bound"
_OTHERS = (_EPSILON, "verdict/alarm", "verdict/memorisation")


class Limit(NamedTuple):
    metric: str
    value: float


def parse_limit(text: str) -> Limit:
    """Refuses, before any work, a limit that no audit could ever pass or fail."""
    metric, _, number = text.rpartition(":")
    try:
        limit = Limit(metric.strip(), float(number))
    except ValueError:
        limit = Limit("", math.nan)
    if not limit.metric or not math.isfinite(limit.value):
        raise InputError(
            f"--fail-above takes METRIC:VALUE, such as mi/iid/loss/auc:0.6, not '{text}'."
        )
    family, *parts = limit.metric.split("/")
    if family == "mi" and len(parts) == len(_MEMBERSHIP):
        for (what, choices), part in zip(_MEMBERSHIP.items(), parts, strict=True):
            require_choice(what, part, choices)
    elif family != "ai" and limit.metric not in _OTHERS:
        forms = ("mi/CONTRAST/ATTACK/STATISTIC", "ai/ATTRIBUTE/accuracy", *_OTHERS)
        raise unknown("metric", limit.metric, forms)
    if limit.metric != _EPSILON and limit.value > 1:
        raise InputError(
            f"{limit.metric} is a fraction, so it can never exceed {number}. For 60%, write 0.6."
        )
    return limit


def breaches(limits: Sequence[Limit], metrics: Mapping[str, float]) -> list[str]:
    """A sentence for each limit that is passed. A metric that is missing never passes quietly."""
    found = []
    for metric, limit in limits:
        if metric not in metrics:
            shown = [name for name in metrics if "/fpr@" not in name and "/flagged@" not in name]
            raise InputError(
                f"--fail-above cannot be checked, since this data does not give that metric. "
                f"{unknown('metric', metric, shown)}"
            )
        if metrics.get(flag_of(metric)):
            _LOG.warning("The limit on %s rests on too few non-members to be reliable.", metric)
        if metrics[metric] > limit:
            found.append(f"{metric} is {metrics[metric]:.4g}, above the limit of {limit:g}.")
    return found
