"""The rules that turn a score into "member" or "not", fitted on one attack set."""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from jaxdgp.errors import require_choice
from jaxdgp.evaluation import intervals
from jaxdgp.evaluation.attackers import Attack
from jaxdgp.evaluation.columns import groups_of_units
from jaxdgp.evaluation.contrasts import Contrast
from jaxdgp.evaluation.ranking import shares
from jaxdgp.seeding import generator
from jaxdgp.types import Measure

# A class with fewer rows than this on a side takes the cut of all classes.
RARE_CLASS = 20

Rule = Callable[[np.ndarray, np.ndarray], float]


def best_cut(scores: np.ndarray, member: np.ndarray) -> float:
    """The cut with the most right answers, midway between two distinct scores."""
    members, others = np.sort(scores[member])[::-1], np.sort(scores[~member])
    # The others that a cut at each member's score lets off, less the members that it misses.
    gain = np.searchsorted(others, members) - np.searchsorted(members[::-1], members)
    cut = members[gain.argmax()] if gain.max() > len(others) - len(members) else np.inf
    below = scores[scores < cut]
    if not len(below):
        return -np.inf
    middle = cut / 2 + below.max() / 2
    return float(middle if middle > below.max() else cut)


def paper_cut(scores: np.ndarray, member: np.ndarray, rng: np.random.Generator) -> float:
    """The best of ten random fractions of the largest member loss. ``scores`` are minus losses."""
    largest = float(-scores[member].min())
    divisors = rng.integers(1, 20 if largest < 10 else int(min(largest, 2**62)), 10, endpoint=True)
    cuts = -largest / divisors
    return float(cuts[((scores >= cuts[:, None]) == member).sum(1).argmax()])


def mean_cut(scores: np.ndarray, member: np.ndarray) -> float:
    # The mean of equal scores can round to above them all.
    return float(min(scores[member].mean(), scores[member].max()))


def class_cuts(
    rule: Rule, scores: np.ndarray, member: np.ndarray, classes: np.ndarray, count: int, least: int
) -> np.ndarray:
    """A cut for each class: its own, given ``least`` rows a side, else that of all classes."""
    cuts = np.full(count, rule(scores, member))
    sizes = np.minimum(*(np.bincount(classes[side], minlength=count) for side in (member, ~member)))
    for code in np.flatnonzero(sizes >= least):
        cuts[code] = rule(scores[classes == code], member[classes == code])
    return cuts


def cut(
    scores: np.ndarray,
    rule: str = "best",
    by_class: bool = False,
    *,
    member: np.ndarray,
    classes: np.ndarray,
    rng: Callable[[], np.random.Generator],
) -> np.ndarray:
    """Which scores reach a threshold, fitted on the first of them, whose ``member`` is known."""
    rules: dict[str, Rule] = {
        "best": best_cut,
        "paper": lambda scores, member: paper_cut(scores, member, rng()),
        "class_mean": mean_cut,
    }
    require_choice("threshold rule", rule, rules)
    known = scores[: len(member)]
    if rule != "class_mean" and not by_class:
        return scores >= rules[rule](known, member)
    least = 1 if rule == "class_mean" else RARE_CLASS
    cuts = class_cuts(rules[rule], known, member, classes[: len(member)], classes.max() + 1, least)
    return scores >= cuts[classes]


def decision_measures(
    contrast: Contrast,
    scores: Mapping[Attack, np.ndarray],
    classes: np.ndarray,
    seed: int,
    groups: np.ndarray,
) -> dict[Attack, list[Measure]]:
    """Each attack's ``/accuracy`` and ``/advantage``, of a cut that is fitted on one half."""
    if not contrast.has_halves:
        return {}
    fit, sample = contrast.fit_set, contrast.score_set
    rows, positive = np.concatenate([fit.rows, sample.rows]), sample.positive
    fitted = functools.partial(cut, member=fit.positive, classes=classes[rows])
    members, others = shares(sample.signed_weights)
    groups = groups_of_units(groups[sample.rows], sample.units)
    units = min(intervals.count_units(sample.units[side]) for side in (positive, ~positive))

    def measures(attack: Attack, values: np.ndarray) -> list[Measure]:
        rng = functools.partial(generator, seed, f"{contrast.name} {attack.name} cut")
        said = attack.decide(values[rows].astype(float), functools.partial(fitted, rng=rng))
        said = said[len(fit) :].astype(float)
        tpr, fpr = members @ said, others @ said
        errors = np.bincount(sample.units, members * (said - tpr) - others * (said - fpr))
        accuracy = intervals.Share(intervals.as_share((1 + tpr - fpr) / 2), errors / 2, units)
        measure = accuracy.measure("/accuracy", groups=groups)
        value, low, high = (round(2 * each - 1, 14) for each in measure[1:4])  # type: ignore[operator]
        by_group = intervals.grouped(errors, groups, units)
        return [measure, Measure("/advantage", value, low, high, errors=by_group)]

    return {attack: measures(attack, values) for attack, values in scores.items()}
