"""Differences between methods, and from chance, with the noise between seeds."""

import math
import statistics
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from jaxdgp.statistics.estimate import Estimate
from jaxdgp.statistics.verdicts import LEVEL, Difference, Key, Verdict, judge_alone

_Z = 1.959964

BySeed = Mapping[int, Estimate]


def t_test(values: Sequence[float], least_spread: float = 0.0) -> Difference:
    """Student's test and interval for the mean of one value a seed.

    Args:
      least_spread: a floor on the deviation, for values that move in coarse steps.
    """
    n, mean = len(values), statistics.mean(values)
    if n < 2 or not math.isfinite(mean):
        return Difference(Estimate(mean), 1.0)
    spread = max(statistics.stdev(values), least_spread)
    if spread < 1e-12:
        # Accuracies are counts, and can agree by luck. Only the agreement of signs is evidence.
        return Difference(Estimate(mean), 1.0 if abs(mean) < 1e-12 else 2.0 ** (1 - n))
    error = spread / math.sqrt(n)
    half = float(special.stdtrit(n - 1, 1 - LEVEL / 2)) * error
    p = 2 * float(special.stdtr(n - 1, -abs(mean) / error))
    return Difference(Estimate(mean, mean - half, mean + half), p)


def paired(first: BySeed, second: BySeed) -> Difference | None:
    """``first`` minus ``second`` on the seeds that both have. A seed fixes the data's split."""
    differences = [first[seed].value - second[seed].value for seed in first if seed in second]
    return t_test(differences) if differences else None


def excess(values: BySeed, floor: BySeed | float) -> Difference | None:
    """How far an attack is above its floor.

    Unlike a comparison of methods, this is a fact about a trained model, so a single seed can
    show it: through the intervals over examples.
    """
    floors = dict.fromkeys(values, Estimate(floor)) if isinstance(floor, float) else floor
    test, seeds = paired(values, floors), [seed for seed in values if seed in floors]
    if test is None or len(seeds) > 1:
        return test
    own, other = values[seeds[0]], floors[seeds[0]]
    half = math.hypot(own.value - own.span()[0], other.span()[1] - other.value)
    if own.low is None or half <= 0:
        return test
    return Difference(test.estimate, 2 * float(special.ndtr(-abs(test.estimate.value) * _Z / half)))


def not_beaten(leader: Key, values: Mapping[Key, BySeed], verdict: Verdict) -> list[Key]:
    """The others that ``leader`` is not shown to be higher than, or lower than.

    A winner must pass every one of these two-sided tests, and that is what keeps false winners
    under 5% although the leader is picked after the fact. A correction on top would only cost
    power.
    """
    tests = {key: paired(values[leader], each) for key, each in values.items() if key != leader}
    return [key for key, test in tests.items() if judge_alone(test) != verdict]


def rank_correlation(x: Sequence[float], y: Sequence[float]) -> float | None:
    """Spearman's correlation. None for under three points, or where one side is constant."""
    if len(x) < 3 or len(set(x)) < 2 or len(set(y)) < 2:
        return None
    # Twice the mean rank among ties, up to a constant. Importing scipy.stats costs half a second.
    ranks = [np.sign(np.subtract.outer(each, each)).sum(1) for each in (x, y)]
    return float(np.corrcoef(ranks)[0, 1])
