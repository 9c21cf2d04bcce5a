"""The contrast ``canary``, and the bound on epsilon that one run's canaries give."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jaxdgp.attacks import one_run_epsilon
from jaxdgp.evaluation.attackers import Attack, leading_attacks
from jaxdgp.evaluation.columns import first_rows
from jaxdgp.evaluation.contrasts import Contrast, Design, Sample
from jaxdgp.seeding import generator
from jaxdgp.types import CANARY, CANARY_TRAIN, Measure, Predictions

# The shares of the canaries that the attacker guesses about. The bound pays for trying each.
_GUESSED = (0.1, 0.2, 0.5, 1.0)
_RISK = 0.05
# For the Gaussian bound on a model that claims no delta.
_USUAL_DELTA = 1e-5


def canary_rows(predictions: Predictions, sources: Sequence[str]) -> np.ndarray:
    """The indices of the canaries' rows that training could have used."""
    if predictions.splits is None:
        return np.empty(0, int)
    rows = np.flatnonzero(np.isin(predictions.splits, CANARY))
    if predictions.domains is None:
        return rows
    return rows[np.isin(predictions.domains[rows], sources)]


def add_canaries(
    design: Design, predictions: Predictions, rows: np.ndarray, size: int, seed: int
) -> None:
    """One row for each canary, on the side of its coin. The coins leave no class mix to match."""
    if predictions.splits is None or not len(rows):
        return
    first = rows[first_rows(design.units[rows])]
    heads, each = predictions.splits[first] == CANARY_TRAIN, np.arange(len(first))
    if heads.all() or not heads.any():
        design.notes.append("The canaries' coins all fell alike, so they show nothing. Add more.")
        return
    whole = Sample(first, heads, np.zeros_like(each), each)
    rng = generator(seed, "canary")
    halves = whole.take(design.fitting[first]), whole.take(~design.fitting[first])
    drawn = (half.draw(size, rng) for half in halves)
    design.contrasts["canary"] = Contrast("canary", whole, *halves, *drawn)


def one_score_each(scores: np.ndarray, rows: np.ndarray, units: np.ndarray) -> np.ndarray:
    """``[..., rows]`` scores, with each canary's rows set to their mean."""
    codes = np.unique(units[rows], return_inverse=True)[1]
    means = scores.copy()
    for values in means.reshape(-1, len(units)):
        values[rows] = (np.bincount(codes, values[rows]) / np.bincount(codes))[codes]
    return means


def one_run_bounds(
    contrast: Contrast, scores: Mapping[Attack, np.ndarray], delta: float, seed: int
) -> Iterator[Measure]:
    """Guesses "in" for the highest scores and "out" for as many of the lowest.

    The best of a few attacks and numbers of guesses is taken, each at its share of the risk.
    """
    sample, canaries = contrast.whole, len(contrast.whole)
    # An attack that was fitted may have seen some of the coins. One on a panel never has.
    attacks = [attack for attack in leading_attacks(scores) if not attack.is_fitted]
    attacks += [attack for attack in scores if attack.on_panel and attack.access != "outputs"][-1:]
    sides = sorted({max(int(share * canaries / 2), 1) for share in _GUESSED})
    # A file may list its members first, so the order of the rows must not break ties.
    lots, right = generator(seed, "canary ties").random(canaries), dict.fromkeys(sides, 0)
    for attack in attacks:
        heads = sample.positive[np.lexsort((lots, scores[attack][sample.rows]))]
        for side in sides:
            right[side] = max(right[side], int(heads[-side:].sum() + (~heads[:side]).sum()))
    confidence = 1 - _RISK / (max(len(attacks), 1) * len(sides))

    def bound(**options: Any) -> float:
        return max(
            one_run_epsilon(canaries, 2 * side, count, confidence=confidence, **options)
            for side, count in right.items()
        )

    yield Measure("privacy/epsilon_one_run", bound(delta=delta))
    yield Measure(
        "privacy/epsilon_one_run_gaussian", bound(delta=delta or _USUAL_DELTA, gaussian=True)
    )
