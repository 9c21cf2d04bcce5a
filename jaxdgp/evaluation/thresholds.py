"""The rules that turn a score into "member" or "not", fitted on one attack set."""

import functools
from collections.abc import Callable

import numpy as np

from jaxdgp.attacks import roc_curve
from jaxdgp.errors import require_choice

# A class with fewer rows than this on a side takes the cut of all classes.
RARE_CLASS = 20

Rule = Callable[[np.ndarray, np.ndarray], float]


def best_cut(scores: np.ndarray, member: np.ndarray) -> float:
    """The cut with the most right answers, midway between two distinct scores."""
    roc = roc_curve(scores, member)
    gain = np.round(roc.tpr * member.sum() - roc.fpr * (~member).sum())
    cut = roc.thresholds[gain.argmax()]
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
    rng: np.random.Generator,
) -> np.ndarray:
    """Which scores reach a threshold, fitted on the first of them, whose ``member`` is known."""
    rules: dict[str, Rule] = {
        "best": best_cut,
        "paper": functools.partial(paper_cut, rng=rng),
        "class_mean": mean_cut,
    }
    require_choice("threshold rule", rule, rules)
    known = scores[: len(member)]
    if rule != "class_mean" and not by_class:
        return scores >= rules[rule](known, member)
    least = 1 if rule == "class_mean" else RARE_CLASS
    cuts = class_cuts(rules[rule], known, member, classes[: len(member)], classes.max() + 1, least)
    return scores >= cuts[classes]
