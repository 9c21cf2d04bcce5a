"""Redoes the attacks without each pair of models, since a fleet's audits share references."""

from collections.abc import Sequence

import numpy as np

from jaxdgp.evaluation.attackers import Attack
from jaxdgp.evaluation.blocks import blocks_of_models
from jaxdgp.evaluation.fleets.scores import FleetScores, is_online
from jaxdgp.evaluation.membership import Ranked
from jaxdgp.evaluation.roc import RATES, Curves, areas
from jaxdgp.evaluation.sides import Stack
from jaxdgp.evaluation.threads import in_threads
from jaxdgp.models.nn import ops

_STATISTICS = ("/auc", *(f"/tpr@{rate}" for rate in RATES))
# The work grows with the square of the fleet. Past so many scores, what a pair does as references
# is measured on some of the models only, which can only widen an interval.
_MOST_SCORES, _FEWEST_MODELS = 2**22, 8


def left_out_means(scores: FleetScores, ranked: Sequence[Ranked]) -> dict[str, np.ndarray]:
    """By metric, for each pair, the mean of the other models when that pair is no reference.

    A true-positive rate moves as the area around it does. A jackknife would take its own jumps for
    twice the noise that there is.
    """
    models, rows = scores.margins.shape
    pairs = np.arange(models) // 2
    ranked = [e for e in ranked if e.attack in scores.attacks and "references" in e.attack.needs]
    # With two pairs, leaving one out leaves no references. Their interval is wide enough as it is.
    if models < 6 or not ranked:
        return {}
    count = min(max(_MOST_SCORES // (rows * models) * 2, _FEWEST_MODELS), models)
    wanted: dict[tuple[Attack, bool], np.ndarray] = {}
    for each in ranked:
        mode = each.attack, is_online(each.attack, each.contrast)
        wanted.setdefault(mode, np.zeros(rows, bool))[each.stack.rows] = True

    def moves_of(block: slice) -> np.ndarray:
        """``[pairs left out, ranked, attacked models, statistics]``."""
        attacked = range(count // 2)[block]
        redone = scores.again(wanted, attacked)
        places = np.arange(models).reshape(-1, 1, 2)[block].repeat(models // 2, 1).ravel()
        done: dict[tuple[Attack, Stack], np.ndarray] = {}
        for _, _, attack, contrast, stack, _ in ranked:
            if (attack, stack) not in done:
                values = redone[attack, is_online(attack, contrast)]
                values = scores.per_canary(values) if contrast == "canary" else values
                found = areas(stack.take(values, places), stack.weights[places])
                found = found.reshape(len(attacked), models // 2, 2, -1)
                # A pair is never its own reference, so leaving it out changes nothing.
                done[attack, stack] = np.hstack(
                    [each - each[pair] for each, pair in zip(found, attacked, strict=True)]
                )
        return np.stack([done[each.attack, each.stack] for each in ranked], 1)

    blocks = blocks_of_models(count // 2, models * rows, ops.path() == "cpu")
    moves = np.concatenate([*in_threads(moves_of, blocks)], 2)
    means = np.zeros((len(ranked), models // 2, len(_STATISTICS)))
    for pair, found in enumerate(moves):
        for at, move in enumerate(found):
            others = _mean(_columns(ranked[at].curves)[pairs != pair])
            means[at, pair] = others + _mean(move[pairs[:count] != pair])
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
