"""``--fail-above``: limits on metrics, for a release pipeline."""

import logging
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from jaxdgp.config.attacks import BEST_BY_ACCESS, CONTRASTS
from jaxdgp.errors import InputError, require_choice, unknown
from jaxdgp.results.metrics import Metric
from jaxdgp.types import Measure

_LOG = logging.getLogger(__name__)

_STATISTICS = ("accuracy", "advantage", "auc", "tpr@0.01", "tpr@0.001")
_ENDS = ("ci_low", "ci_high")
_EPSILON = "privacy/epsilon_lower_bound"
_BOUNDS = (_EPSILON, "privacy/epsilon_one_run")
_OTHERS = (*_BOUNDS, "verdict/alarm", "verdict/memorisation")


class Limit(NamedTuple):
    """``field`` is that of the metric's `Measure`: its value, or an end of its interval."""

    metric: str
    value: float
    field: str = "value"


def parse_limit(text: str) -> Limit:
    """Refuses, before any work, a limit that no audit could ever pass or fail."""
    name, _, number = text.rpartition(":")
    metric, _, end = name.strip().rpartition("/")
    try:
        value = float(number)
    except ValueError:
        value = math.nan
    limit = Limit(metric, value, end) if end in _ENDS else Limit(name.strip(), value)
    if not limit.metric or not math.isfinite(value):
        raise InputError(
            "--fail-above takes METRIC:VALUE, such as mi/iid/best/auc:0.6 or "
            f"mi/iid/best/auc/ci_low:0.55, not '{text}'."
        )
    family, *parts = limit.metric.split("/")
    if family == "mi" and len(parts) == 4:
        raise unknown("end of an interval", parts[3], _ENDS)
    if family == "mi" and len(parts) == 3:
        require_choice("contrast", parts[0], CONTRASTS)
        require_choice("statistic", parts[2], _STATISTICS)
    elif family not in ("ai", "remedy") and limit.metric not in _OTHERS:
        forms = ("mi/CONTRAST/ATTACK/STATISTIC", "ai/ATTRIBUTE/accuracy", *_OTHERS)
        raise unknown("metric", limit.metric, forms)
    if limit.metric in _OTHERS and limit.field in _ENDS:
        raise InputError(f"{limit.metric} allows for chance already. Leave out /{end}.")
    if limit.metric not in _BOUNDS and value > 1:
        raise InputError(
            f"{limit.metric} is a fraction, so it can never exceed {number}. For 60%, write 0.6."
        )
    return limit


def require_attacks(limits: Sequence[Limit], attacks: Collection[str]) -> None:
    """Refuses a limit on an attack that is neither built in nor the user's."""
    for limit in limits:
        if limit.metric.startswith("mi/"):
            require_choice("attack", limit.metric.split("/")[2], attacks)


def breaches(
    limits: Sequence[Limit], measures: Sequence[Measure], misread: str | None, strong: bool
) -> list[str]:
    """A sentence for each limit that is passed. What cannot be checked never passes quietly.

    Args:
      strong: whether the attacks had reference models. Weak ones can fail a model, but not pass it.
    """
    if limits and misread:
        raise InputError(
            f"--fail-above cannot be checked, as the predictions may have been misread. {misread}"
        )
    by_metric = {each.metric: each for each in measures if not each.slice}
    found = []
    for metric, limit, field in limits:
        if metric not in by_metric:
            raise InputError(
                "--fail-above cannot be checked, since this data does not give that metric. "
                + _how_to_get(metric, by_metric)
            )
        value = getattr(by_metric[metric], field)
        name = metric if field == "value" else f"{metric}/{field}"
        if value is None or math.isnan(value):
            raise InputError(f"--fail-above cannot be checked, since this data gives no {name}.")
        if (flag := by_metric.get(Metric(metric).flag or "")) and flag.value:
            _LOG.warning("The limit on %s rests on too few non-members to be reliable.", metric)
        if value > limit:
            found.append(f"{name} is {value:.4g}, above the limit of {limit:g}.")
    if not found and not strong and (unproven := [m for m, *_ in limits if _takes_the_best(m)]):
        raise InputError(
            f"--fail-above cannot pass {unproven[0]}: without sound reference models the attacks "
            "miss most of a leak. Give some with --reference, or have jaxdgp.audit_model train "
            "them. To gate on one weak attack all the same, name it, as in mi/iid/loss/auc."
        )
    return found


def _takes_the_best(metric: str) -> bool:
    picked = Metric(metric).attack in BEST_BY_ACCESS.values()
    return picked or metric in _OTHERS or metric.startswith("remedy/")


def _how_to_get(metric: str, metrics: Collection[str]) -> str:
    contrasts = {name.split("/")[1] for name in metrics if name.startswith("mi/")}
    if "all" in contrasts and metric.startswith(("mi/iid/", "verdict/memorisation", _EPSILON)):
        otherwise = "gate on" if "matched" in contrasts else "give --covariates and gate on"
        return (
            f"{metric} needs members and non-members of one population, and the file has no "
            "`domain` column. If they are a random split, say so with --random-split. If not, "
            f"{otherwise} mi/matched/best/auc."
        )
    if metric.startswith("mi/matched/") and "matched" not in contrasts:
        return f"{metric} needs --covariates, in which members and non-members overlap enough."
    shown = [name for name in metrics if "/fpr@" not in name and "/flagged@" not in name]
    referenced = any("/lira_offline/" in name for name in metrics)
    needs = not referenced and any(attack in metric for attack in ("/lira", "/rmia/"))
    return "LiRA and RMIA need --reference." if needs else str(unknown("metric", metric, shown))
