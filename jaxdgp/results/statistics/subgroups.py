"""Which groups of records are more exposed than the rest, allowing for how many were looked at."""

import math
from collections.abc import Mapping

from scipy import special

from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.statistics.verdicts import threshold

_Z = 1.959964


def exposed_groups(aucs: Mapping[str, Estimate]) -> list[str]:
    """The groups whose AUC is above both chance and their peers', the highest first.

    A group is named ``COLUMN=VALUE``, and its peers are the other values of that column. To be
    above chance is not enough: in a model that leaks evenly, that would name the largest groups.
    """
    errors = {name: error for name, each in aucs.items() if (error := _null_error(each))}
    p_values = {}
    for name, error in errors.items():
        column = name.partition("=")[0]
        peers = {
            other: each**-2
            for other, each in errors.items()
            if other != name and other.partition("=")[0] == column
        }
        if total := sum(peers.values()):
            rest = sum(weight * aucs[other].value for other, weight in peers.items()) / total
            above_rest = (aucs[name].value - rest) / math.sqrt(error**2 + 1 / total)
            p_values[name] = float(special.ndtr(-min(above_rest, (aucs[name].value - 0.5) / error)))
    level = threshold(p_values.values())
    return sorted(
        (name for name, p in p_values.items() if p <= level), key=lambda n: -aucs[n].value
    )


def _null_error(auc: Estimate) -> float | None:
    """The error that a share would have at one half, from the width of its Wilson's interval.

    A small group's own error shrinks as luck carries its AUC towards 1, which would flatter it.
    """
    end = auc.low if auc.value >= 0.5 else auc.high
    if end is None or not 0 < end < 1:
        return None
    return abs(auc.value - end) / math.sqrt(end * (1 - end)) / 2 / _Z
