"""Which method is best on a metric, in sentences that claim no more than the results show."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jaxdgp.reports import names
from jaxdgp.reports.papers import BASELINE
from jaxdgp.reports.render.estimates import spoken
from jaxdgp.reports.render.page import Finding
from jaxdgp.reports.shared.phrases import counted, named, noun, runs
from jaxdgp.reports.study.pairs import fleet_to_settle
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import ACCURACY, Metric
from jaxdgp.results.statistics.verdicts import Difference, Verdict, judge
from jaxdgp.results.study import StudyResults


class Contest(NamedTuple):
    """A metric on which candidates compete, and what is said of the winner."""

    metric: Metric
    better: Verdict
    name: str
    wins: str


def against_baseline(study: StudyResults, metric: Metric) -> dict[Candidate, Difference]:
    """Each candidate minus the baseline in its setting, or in as much of it as applies to that."""
    found = {}
    for means in study.by_data:
        baselines = [each for each in means.candidates if each.method == BASELINE]
        for own in means.candidates:
            parts = {"", *own.setting.split(",")}
            fitting = [each for each in baselines if set(each.setting.split(",")) <= parts]
            if fitting and own.method != BASELINE:
                baseline = max(fitting, key=lambda each: len(each.setting))
                found[own] = means.compare(own, baseline, metric)
    return {own: each for own in study.means.candidates if (each := found.get(own))}


def contest_finding(
    study: StudyResults, contest: Contest, remark: str, among: Sequence[Candidate] | None = None
) -> Iterator[Finding]:
    """``among`` stand for their methods, where all of a method's variants have one figure."""
    means, metric = study.means.headline, contest.metric
    means = means if among is None else means.only(among)
    field, labels = means.having(metric), names.labels(means)
    if len(field) == 1:
        value = spoken(means.estimates[field[0]][metric], "%" if metric.is_fraction else "")
        yield f"{contest.name} is {value} for {labels[field[0]]}.", remark.strip()
    if len(field) < 2:
        return
    detail = f"{contest.name} {runs(means, metric)}.{remark}"
    groups = [[key for key in each.candidates if key in field] for each in study.by_data]
    constant = [key for key in field if metric.attack and means.is_constant(key)]
    if constant and len(field) - len(constant) > 1:
        groups = [[key for key in rivals if key not in constant] for rivals in groups]
        detail += f" A constant model is no rival here: {named(means, constant)}."
    results = [_leader(means, rivals, contest) for rivals in groups if len(rivals) > 1]
    winners = [leader for leader, level in results if not level]
    if len(groups) > 1:
        opening = f"{contest.name} is compared within each variant of the data."
        detail += (
            f" Ahead of every rival on the same data: {named(means, winners)}."
            if winners
            else " On no variant is one method shown to be ahead of all the others."
        )
    elif winners:
        opening = f"{labels[winners[0]]} {contest.wins}."
        detail += f" The lead over each other {noun(field)} is beyond the noise."
    elif max(map(means.seed_count, field)) < 2:
        opening = f"One seed cannot say which {noun(field)} {contest.wins}."
    else:
        opening, more = _undecided(means, contest, *results[0])
        detail += more
    if metric == ACCURACY and any(noun(rivals) == "setting" for rivals in groups):
        detail += " To choose a setting by these figures is to tune on the target."
    verdicts = judge({k: v for k, v in against_baseline(study, metric).items() if k in field})
    sides = {
        "higher": "Above {} beyond the noise",
        "lower": "Below {} beyond the noise",
        "same": "Too near {} to matter",
    }
    for side, words in sides.items():
        found = [each for each, verdict in verdicts.items() if verdict == side]
        if any(each not in winners for each in found):
            detail += f" {words.format(names.method(BASELINE))}: {named(means, found)}."
    yield opening, detail


def _undecided(
    means: Means, contest: Contest, leader: Candidate, level: Sequence[Candidate]
) -> Finding:
    """An opening, and the end of its evidence, where ``leader`` is not shown to beat ``level``."""
    kind, metric = noun(means.having(contest.metric)), contest.metric
    verdicts = judge({each: means.compare(leader, each, metric) for each in level})
    same = [each for each in level if verdicts[each] == "same"]
    ahead = f" {names.labels(means)[leader]} leads"
    if same:
        too_little = f"{ahead} {named(means, same)} by too little to matter"
        rest = [each for each in level if each not in same]
        noisy = f", and is within the noise of {named(means, rest)}" if rest else ""
        return f"No single {kind} {contest.wins}.", f"{too_little}{noisy}."
    detail = f"{ahead}, within the noise of {named(means, level)}."
    sizes = [size for each in level if (size := fleet_to_settle(means, leader, each, metric))]
    if sizes and max(sizes) == math.inf:
        detail += " No fleet would settle all of that: the records are too few."
    elif sizes:
        detail += f" A fleet of about {max(sizes):,.0f} would settle that, if the gaps stay."
    return f"The {counted(means)} do not settle which {kind} {contest.wins}.", detail


def _leader(
    means: Means, rivals: Sequence[Candidate], contest: Contest
) -> tuple[Candidate, list[Candidate]]:
    """The one with the best mean, and the rivals that it is not shown to beat."""
    best = max if contest.better == "higher" else min
    leader = best(rivals, key=lambda each: means.value(each, contest.metric))
    tests = {each: means.compare(leader, each, contest.metric) for each in rivals if each != leader}
    return leader, [each for each, verdict in judge(tests).items() if verdict != contest.better]
