"""Which method is best on a metric, in sentences that claim no more than the seeds show."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jaxdgp.reports import names
from jaxdgp.reports.papers import BASELINE
from jaxdgp.reports.render.estimates import spoken
from jaxdgp.reports.study.phrases import Finding, named, noun, runs
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import ACCURACY, Metric
from jaxdgp.results.study import StudyResults
from jaxdgp.statistics.comparisons import not_beaten, paired
from jaxdgp.statistics.verdicts import Difference, Verdict, judge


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
                found[own] = paired(means.by_seed(own, metric), means.by_seed(baseline, metric))
    return {own: each for own in study.means.candidates if (each := found.get(own))}


def contest_finding(study: StudyResults, contest: Contest, remark: str) -> Iterator[Finding]:
    means, metric = study.means.headline, contest.metric
    field, labels = means.having(metric), names.labels(means)
    if len(field) == 1:
        value = spoken(means.estimates[field[0]][metric], "%" if metric.is_fraction else "")
        yield f"{contest.name} is {value} for {labels[field[0]]}.", remark.strip()
    if len(field) < 2:
        return
    detail = f"{contest.name} {runs(means, metric)}.{remark}"
    groups = [each.having(metric) for each in study.by_data]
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
        detail += f" The lead over each other {noun(field)} exceeds the noise between seeds."
    elif max(map(means.seed_count, field)) < 2:
        opening = f"One seed cannot say which {noun(field)} {contest.wins}."
    else:
        leader, level = results[0]
        opening = f"The seeds do not settle which {noun(field)} {contest.wins}."
        detail += f" {labels[leader]} leads, within the noise of {named(means, level)}."
    if metric == ACCURACY and any(noun(rivals) == "setting" for rivals in groups):
        detail += " To choose a setting by these figures is to tune on the target."
    verdicts = judge(against_baseline(study, metric))
    for side, word in (("higher", "Above"), ("lower", "Below")):
        beyond = [each for each, verdict in verdicts.items() if verdict == side]
        if any(each not in winners for each in beyond):
            detail += f" {word} {names.method(BASELINE)} beyond the noise: {named(means, beyond)}."
    yield opening, detail


def _leader(
    means: Means, rivals: Sequence[Candidate], contest: Contest
) -> tuple[Candidate, list[Candidate]]:
    """The one with the best mean, and the rivals that it is not shown to beat."""
    best = max if contest.better == "higher" else min
    leader = best(rivals, key=lambda each: means.value(each, contest.metric))
    values = {each: means.by_seed(each, contest.metric) for each in rivals}
    return leader, not_beaten(leader, values, contest.better)
