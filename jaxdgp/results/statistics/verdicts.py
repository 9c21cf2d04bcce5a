"""The one rule for "this is real", which runs, audits and studies share.

The tests behind one statement are judged together by Holm's method (1979), so that the chance of
any false finding among them is at most `LEVEL`.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import Literal, NamedTuple, TypeVar

from jaxdgp.results.statistics.estimate import Estimate

LEVEL = 0.05

Key = TypeVar("Key", bound=Hashable)
Verdict = Literal["higher", "lower", "same", "open"]


class Difference(NamedTuple):
    """An estimate and its tests, each 1 where nothing can be said.

    Attributes:
      p: the two-sided p-value of its being zero.
      p_same: the level at which its interval just fits within what is too small to matter.
    """

    estimate: Estimate
    p: float
    p_same: float = 1.0


def threshold(p_values: Iterable[float]) -> float:
    """Of tests that are judged together, those with a p-value up to this one are real."""
    ordered = sorted(p_values)
    for index, p in enumerate(ordered):
        if p > (level := LEVEL / (len(ordered) - index)):
            return level
    return LEVEL


def judge(differences: Mapping[Key, Difference | None]) -> dict[Key, Verdict]:
    """A verdict on each difference. One that is None was not measured, and is open.

    One within its margin is the same, even if it is surely not zero. The correction can only
    turn a verdict into an open one.
    """
    level = threshold(each.p for each in differences.values() if each)
    level_same = threshold(each.p_same for each in differences.values() if each)

    def verdict(difference: Difference | None) -> Verdict:
        if difference is not None and difference.p_same <= LEVEL:
            return "same" if difference.p_same <= level_same else "open"
        if difference is None or difference.p > level:
            return "open"
        return "higher" if difference.estimate.value > 0 else "lower"

    return {key: verdict(each) for key, each in differences.items()}


def judge_alone(difference: Difference | None) -> Verdict:
    """The verdict on a difference that is the only test behind its statement."""
    return judge({0: difference})[0]
