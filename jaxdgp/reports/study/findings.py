"""A study's findings, as sentences that claim no more than its results show."""

import re
import statistics
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from jaxdgp.reports import inference
from jaxdgp.reports.estimate import spoken
from jaxdgp.reports.grid import ACCURACY, RANK, Arm, Grid, is_imbalanced, leakage
from jaxdgp.reports.inference import LEVEL, Test
from jaxdgp.reports.render import text
from jaxdgp.reports.stored_study import StoredStudy
from jaxdgp.results.metrics import ATTRIBUTE_ATTACKS, attributes_in, is_fraction

Finding = tuple[str, str]

_OTHERS = " For the others it is not shown, which does not mean that it is absent."


class _Contest(NamedTuple):
    """A metric on which arms compete. ``sign`` is 1 where higher is better."""

    metric: str
    sign: int
    name: str
    wins: str
    better: str
    worse: str


_ACCURACY = _Contest(ACCURACY, 1, "Target accuracy", "generalises best", "Above", "Below")
_RANK = _Contest(RANK, -1, "Mean rank", "has the most stable features", "Below", "Above")
_LEAKAGE = _Contest(
    leakage("ood"),
    -1,
    "The loss attack on `ood`",
    "leaks least by the papers' measure",
    "Below",
    "Above",
)


def findings(study: StoredStudy) -> list[Finding]:
    grid = study.grid.headline
    found = [
        *_contest(study, _ACCURACY, _accuracy_caveats(grid)),
        *_contest(study, _LEAKAGE, " It tells training examples from target ones; chance is 50%."),
        *_shift(grid),
        *_memorisation(grid),
        *_contest(study, _RANK, " The best possible is 1."),
        *_attributes(grid),
        *_guarantees(grid),
    ]
    if not any(metric.startswith("mi/") for metric in grid.metrics):
        found.append(("Membership was not attacked.", "This report says nothing of leakage."))
    return found


def against_baseline(study: StoredStudy, metric: str) -> dict[Arm, Test]:
    """Each arm's paired difference from ERM, with p-values adjusted for the number of arms."""
    grid = study.grid.headline
    return inference.holm(
        {
            arm: inference.paired(grid.by_seed(arm, metric), grid.by_seed(baseline, metric))
            for arm in grid.arms
            if (baseline := study.baseline_of(arm))
        }
    )


def _contest(study: StoredStudy, contest: _Contest, remark: str) -> Iterator[Finding]:
    grid, metric = study.grid.headline, contest.metric
    arms = grid.having(metric)
    if not arms:
        return
    if len(arms) == 1:
        value = spoken(grid.estimates[arms[0]][metric], "%" if is_fraction(metric) else "")
        yield f"{contest.name} is {value} for {grid.labels[arms[0]]}.", remark.strip()
        return
    detail = f"{contest.name} runs {_span(grid, metric)}.{remark}"
    leagues = [league.having(metric) for league in study.leagues]
    results = [_leader(grid, rivals, contest) for rivals in leagues if len(rivals) > 1]
    winners = [leader for leader, level in results if not level]
    if len(leagues) > 1:
        opening = f"{contest.name} is compared within each variant of the data."
        detail += (
            f" Ahead of every rival on the same data: {_named(grid, winners)}."
            if winners
            else " On no variant is one method shown to be ahead of all the others."
        )
    elif winners:
        opening = f"{grid.labels[winners[0]]} {contest.wins}."
        detail += f" The lead over each other {_noun(arms)} exceeds the noise between seeds."
    elif max(map(grid.seed_count, arms)) < 2:
        opening = f"One seed cannot say which {_noun(arms)} {contest.wins}."
    else:
        leader, level = results[0]
        opening = f"The seeds do not settle which {_noun(arms)} {contest.wins}."
        detail += f" {grid.labels[leader]} leads, within the noise of {_named(grid, level)}."
    if contest is _ACCURACY and any(_noun(rivals) == "setting" for rivals in leagues):
        detail += " To choose a setting by these figures is to tune on the target."
    yield opening, detail + _baseline_sentences(study, contest, winners)


def _leader(grid: Grid, rivals: Sequence[Arm], contest: _Contest) -> tuple[Arm, list[Arm]]:
    """The arm with the best mean, and the rivals that it is not shown to beat."""
    leader = max(rivals, key=lambda arm: contest.sign * grid.value(arm, contest.metric))
    values = {arm: grid.by_seed(arm, contest.metric) for arm in rivals}
    return leader, inference.not_beaten(leader, values, contest.sign)


def _baseline_sentences(study: StoredStudy, contest: _Contest, winners: Sequence[Arm]) -> str:
    tests, sentences = against_baseline(study, contest.metric), ""
    for word, sign in ((contest.better, contest.sign), (contest.worse, -contest.sign)):
        arms = [a for a, test in tests.items() if test.p < LEVEL and sign * test.estimate.value > 0]
        if any(arm not in winners for arm in arms):
            sentences += f" {word} ERM beyond the noise: {_named(study.grid.headline, arms)}."
    return sentences


def _accuracy_caveats(grid: Grid) -> str:
    remark = ""
    if "accuracy/ood_permuted" in grid.metrics:
        span = _span(grid, "accuracy/ood_permuted")
        remark += f" With the spurious attribute permuted it {_verb(span)} {span}."
    balanced = "balanced_accuracy/ood"
    if balanced in grid.metrics and any(map(is_imbalanced, grid.estimates.values())):
        span = _span(grid, balanced)
        remark += f" With each class weighted alike it {_verb(span)} {span}."
    return remark


def _shift(grid: Grid) -> Iterator[Finding]:
    ood, iid, shift = (leakage(contrast) for contrast in ("ood", "iid", "shift"))
    arms = grid.having(shift)
    if not arms:
        if ood in grid.metrics:
            yield "Shift could not be measured alone.", "Any shift is part of the `ood` figure."
        return
    fooled = _above(grid, shift, arms, 0.5)
    span = _span(grid, shift)
    detail = f"On `shift`, where neither side was trained on, the attack scores {span}."
    if not fooled:
        yield "Shift alone is not shown to fool the attack.", detail
        return
    detail += f" That is above chance for {_share(grid, fooled, arms)}."
    whole = grid.having(ood, iid, shift)
    larger = [arm for arm in _above(grid, shift, whole, iid) if arm in fooled]
    if larger:
        detail += (
            f" It is above the attack on memorisation alone for {_share(grid, larger, whole)}."
        )
    if 2 * len(larger) > len(whole):
        yield "The papers' measure reflects shift more than memorisation.", detail
    else:
        yield "Shift alone fools the attack.", detail


def _memorisation(grid: Grid) -> Iterator[Finding]:
    metric = leakage("iid")
    arms = grid.having(metric)
    if not arms:
        return
    leaking = _above(grid, metric, arms, 0.5)
    span = _span(grid, metric)
    detail = f"On `iid`, where both sides share their domains, the attack scores {span}."
    if "mi/iid/lira/auc" in grid.metrics:
        span = _span(grid, "mi/iid/lira/auc")
        detail += f" With reference models, the AUC of LiRA {_verb(span)} {span}."
    pooled = _pooled(grid, metric, arms)
    if len(leaking) == len(arms):
        yield f"The loss attack detects memorisation in {_share(grid, leaking, arms)}.", detail
    elif pooled and pooled.positive:
        detail += f" On average it is above chance by {spoken(pooled.estimate, ' points')}."
        if leaking:
            detail += f" Taken singly, that is shown for {_share(grid, leaking, arms)}."
        yield f"The loss attack detects memorisation, on average over the {_noun(arms)}s.", detail
    elif leaking:
        opening = f"The loss attack detects memorisation in {_share(grid, leaking, arms)}."
        yield opening, detail + _OTHERS
    else:
        caveat = "That is no proof of privacy: more seeds or a stronger attack may find some."
        yield "The loss attack shows no memorisation beyond the noise.", f"{detail} {caveat}"


def _pooled(grid: Grid, metric: str, arms: Sequence[Arm]) -> Test | None:
    """How far above chance an attack is, from each seed's mean over the arms."""
    values = [grid.by_seed(arm, metric) for arm in arms]
    seeds = [seed for seed in values[0] if all(seed in each for each in values)]
    means = [statistics.fmean(each[seed].value for each in values) - 0.5 for seed in seeds]
    return inference.t_test(means) if means else None


def _attributes(grid: Grid) -> Iterator[Finding]:
    """Each attacker is a finding of its own: a service may give out probabilities alone."""
    for name, (kind, seen) in product(attributes_in(grid.metrics), ATTRIBUTE_ATTACKS.items()):
        metric, baseline, chance = (f"ai/{name}/{k}" for k in (kind, "baseline", "chance"))
        if not (arms := grid.having(metric, baseline, chance)):
            continue
        better = _above(grid, metric, arms, chance)
        revealing = [arm for arm in _above(grid, metric, arms, baseline) if arm in better]
        span = _span(grid, metric)
        detail = (
            f"The attacker's accuracy {_verb(span)} {span}, against {_range(grid, baseline)} from "
            f"the label alone and {_range(grid, chance)} by chance."
        )
        if revealing:
            detail += _OTHERS * (len(revealing) < len(arms))
            yield f"The {seen} reveal `{name}` in {_share(grid, revealing, arms)}.", detail
        else:
            yield f"The {seen} are not shown to reveal `{name}`.", detail


def _guarantees(grid: Grid) -> Iterator[Finding]:
    metric = "privacy/epsilon"
    if arms := grid.having(metric):
        values = (f"{text.number(grid.value(a, metric), 2)} for {grid.labels[a]}" for a in arms)
        yield (
            "Some runs have an accounted privacy budget.",
            f"Epsilon is {text.listing(values, 6)}. See the notes for what it covers.",
        )


def _above(grid: Grid, metric: str, arms: Sequence[Arm], floor: str | float) -> list[Arm]:
    """The arms shown to be above a floor, which is a level or another metric."""
    tests = {
        arm: inference.excess(
            grid.by_seed(arm, metric), grid.by_seed(arm, floor) if isinstance(floor, str) else floor
        )
        for arm in arms
    }
    return [arm for arm, test in inference.holm(tests).items() if test.positive]


def _shown(metric: str, value: float) -> str:
    return text.percent(value) if is_fraction(metric) else text.number(value)


def _span(grid: Grid, metric: str) -> str:
    """``from 51.1% (ERM) to 54.7% (IRM)``, or the one value that there is."""
    arms = sorted(grid.having(metric), key=lambda arm: grid.value(arm, metric))
    if len(arms) == 1:
        return _shown(metric, grid.value(arms[0], metric))
    low, *_, high = (f"{_shown(metric, grid.value(a, metric))} for {grid.labels[a]}" for a in arms)
    return f"from {low} to {high}"


def _verb(span: str) -> str:
    return "runs" if span.startswith("from") else "is"


def _range(grid: Grid, metric: str) -> str:
    values = [grid.value(arm, metric) for arm in grid.having(metric)]
    return " to ".join(dict.fromkeys(_shown(metric, end(values)) for end in (min, max)))


def _named(grid: Grid, arms: Sequence[Arm]) -> str:
    """The arms' names, with the values of one swept key gathered: ``IRM (weight=1, 10)``."""
    values: dict[str, list[str]] = {}
    for arm in arms:
        swept = re.fullmatch(r"(.* \([^=,]*=)([^=,]*)\)", grid.labels[arm])
        values.setdefault(swept[1] if swept else grid.labels[arm], []).extend(
            [swept[2]] if swept else []
        )
    return text.listing((f"{k}{', '.join(v)})" if v else k for k, v in values.items()), 6)


def _noun(arms: Sequence[Arm]) -> str:
    return "method" if len({arm.method for arm in arms}) == len(arms) else "setting"


def _share(grid: Grid, some: Sequence[Arm], of: Sequence[Arm]) -> str:
    noun = f"{_noun(of)}s"
    if len(some) == len(of) > 2:
        return f"all {len(of)} {noun}"
    return _named(grid, some) if len(some) <= 4 else f"{len(some)} of {len(of)} {noun}"
