"""Redoes the attacks without each pair of models, since a fleet's audits share references."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from jaxdgp import cores
from jaxdgp.evaluation.attackers import Attack
from jaxdgp.evaluation.fleets.contrasts import FleetContrast
from jaxdgp.evaluation.fleets.roc import Curves, areas
from jaxdgp.evaluation.fleets.scores import FleetScores, is_online
from jaxdgp.evaluation.membership import RATES

_STATISTICS = ("/auc", *(f"/tpr@{rate}" for rate in RATES))
# The work grows with the square of the fleet. Past so many scores, what a pair does as references
# is measured on some of the models only, which can only widen an interval.
_MOST_SCORES, _FEWEST_MODELS = 2**24, 8
# Each holds a copy of the scores.
_MOST_THREADS = 4


class Ranked(NamedTuple):
    """An attack with references, as it was measured on the whole fleet.

    Attributes:
      prefix: of its metrics.
      only: how those that it stands for end.
      part: of ``sides``.
    """

    prefix: str
    only: str
    attack: Attack
    sides: FleetContrast
    part: str
    curves: Curves


def left_out_means(scores: FleetScores, ranked: Sequence[Ranked]) -> dict[str, np.ndarray]:
    """By metric, for each pair, the mean of the other models when that pair is no reference.

    A true-positive rate moves as the area around it does. A jackknife would take its own jumps for
    twice the noise that there is.
    """
    models, rows = scores.margins.shape
    pairs = np.arange(models) // 2
    # With two pairs, leaving one out leaves no references. Their interval is wide enough as it is.
    if models < 6 or not ranked:
        return {}
    count = min(max(_MOST_SCORES // (rows * models) * 2, _FEWEST_MODELS), models)

    def measured(without: int | None) -> list[np.ndarray]:
        done: dict[tuple[Attack, FleetContrast, str], np.ndarray] = {}
        compared = {} if all(e.attack.on_panel for e in ranked) else scores.compared(count, without)
        for each in ranked:
            if (key := (each.attack, each.sides, each.part)) not in done:
                mode = each.attack.name, is_online(each.attack, each.sides.example.name)
                if each.attack.on_panel and mode not in compared:
                    compared[mode] = scores.on_panel(each.attack, mode[1], count, without)
                weights = each.sides.weights[each.part][:count] * (pairs[:count, None] != without)
                done[key] = areas(each.sides.take(compared[mode], each.part), weights)
        return [done[each.attack, each.sides, each.part] for each in ranked]

    before, means = measured(None), np.zeros((len(ranked), models // 2, len(_STATISTICS)))
    with ThreadPoolExecutor(min(cores.threads(), _MOST_THREADS)) as threads:
        redone = list(threads.map(measured, range(models // 2)))
    for pair, found in enumerate(redone):
        for at, after in enumerate(found):
            others = _mean(_columns(ranked[at].curves)[pairs != pair])
            means[at, pair] = others + _mean(after - before[at])
    return {
        each.prefix + statistic: own[:, column]
        for each, own in zip(ranked, means, strict=True)
        for column, statistic in enumerate(_STATISTICS)
        if statistic.endswith(each.only)
    }


def _columns(curves: Curves) -> np.ndarray:
    return np.c_[curves.auc, curves.tpr[:, : len(RATES)]]


def _mean(values: np.ndarray) -> np.ndarray:
    """Over the models that have the contrast. NaN if none has."""
    present = ~np.isnan(values[:, 0])
    return values[present].mean(0) if present.any() else values[0]
