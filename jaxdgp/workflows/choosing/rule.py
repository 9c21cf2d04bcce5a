"""The rule that picks a candidate, and what to expect of its pick at a new site."""

import dataclasses
import math
import statistics
from collections.abc import Callable, Sequence

from scipy import special

from jaxdgp.results.choice import YARDSTICK, ChoiceResults, Measured
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.statistics.verdicts import Difference, judge_alone

# From two candidates' names to the first's score less the second's.
Compare = Callable[[str, str], Difference | None]


def pick(choice: ChoiceResults, compare: Compare) -> ChoiceResults:
    """Within the limit, picks among the candidates that are level with the best.

    One with a proof comes first, then the one that leaks least, then the simplest.
    Each test stands alone. Correcting for their number would only let a worse model through.
    """
    allowed = [
        each
        for each in choice.candidates
        if each.method != YARDSTICK and each.standing(choice.limit) != "above"
    ]
    if not allowed:
        return choice
    best = max(allowed, key=lambda each: each.values[choice.metric].value)

    def compared(own: Measured) -> Measured:
        gap = None if own is best else compare(own.name, best.name)
        others = (each.name for each in allowed if each is not own)
        beaten_by = [name for name in others if judge_alone(compare(own.name, name)) == "lower"]
        return dataclasses.replace(own, gap=gap and gap.estimate, beaten_by=beaten_by)

    candidates = list(map(compared, choice.candidates))
    choice = dataclasses.replace(choice, candidates=candidates, best=best.name)
    level = [each for each in allowed if choice.is_level(choice[each.name])] or [best]
    chosen = min(level, key=lambda each: (not each.is_private, each.found.value))
    guess = next((each.name for each in choice.candidates if each.method == YARDSTICK), None)
    by_site = [f"{choice.metric}/{site}" for site in choice.sites]
    scores = [[each.values[metric].value for metric in by_site] for each in (chosen, *allowed)]
    return dataclasses.replace(
        choice,
        chosen=chosen.name,
        beats_yardstick=bool(guess) and judge_alone(compare(chosen.name, str(guess))) == "higher",
        expected=expected_at_new_site(scores[0], scores[1:]),
    )


def expected_at_new_site(own: Sequence[float], rivals: Sequence[Sequence[float]]) -> Estimate:
    """The chosen candidate's score at a new site, and the range that holds 95% of sites.

    The best of many owes some of its score to luck. So each site in turn is scored with the
    candidate that is best at the others, and no more is promised than the mean of that.

    Args:
      own: its score at each site.
      rivals: the same for every candidate that could have been chosen.
    """
    count = len(own)
    held_back = [
        max(rivals, key=lambda scores: sum(scores) - scores[site])[site] for site in range(count)
    ]
    centre = min(statistics.fmean(own), statistics.fmean(held_back))
    spread = statistics.stdev(own) * math.sqrt(1 + 1 / count)
    reach = float(special.stdtrit(count - 1, 0.975)) * spread
    return Estimate(centre, max(centre - reach, 0.0), min(centre + reach, 1.0))
