"""A study's findings. Each opening sentence must hold for a reader who reads nothing else."""

from collections.abc import Iterator, Sequence
from itertools import product

from jaxdgp.config.attacks import BEST_ROUNDED
from jaxdgp.reports import names
from jaxdgp.reports.access import further_access
from jaxdgp.reports.render import text
from jaxdgp.reports.render.estimates import spoken
from jaxdgp.reports.study.budgets import budget_findings
from jaxdgp.reports.study.contests import Contest, contest_finding
from jaxdgp.reports.study.leak import Leak, has_references, headline_leak
from jaxdgp.reports.study.phrases import Finding, ends, named, noun, runs, share, span
from jaxdgp.reports.study.question import question_findings
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import (
    ACCURACY,
    ATTRIBUTE_ATTACKS,
    EPSILON,
    PERMUTED,
    RANK,
    Metric,
    attacks_in,
    attributes_in,
    inference,
    is_imbalanced,
    leakage,
    on_split,
)
from jaxdgp.results.statistics.comparisons import excess
from jaxdgp.results.statistics.draws import blend
from jaxdgp.results.statistics.verdicts import Difference, judge, judge_alone
from jaxdgp.results.study import StudyResults

_ACCURACY = Contest(ACCURACY, "higher", "Target accuracy", "generalises best")
_RANK = Contest(RANK, "lower", "Mean rank", "has the most stable features")
_PAPERS = Contest(
    leakage("ood"),
    "lower",
    "The loss attack on `ood`",
    "scores lowest on the papers' attack, which mixes memorisation with shift",
)


def findings(study: StudyResults) -> list[Finding]:
    means = study.means.headline
    sides = " It tells training examples from target ones; chance is 50%."
    found = [
        *budget_findings(study),
        *_strongest(study),
        *contest_finding(study, _ACCURACY, _accuracy_caveats(means)),
        *contest_finding(study, _PAPERS, sides),
        *_shift(means),
        *_memorisation(means),
        *contest_finding(study, _RANK, " The best possible is 1."),
        *_attributes(means),
        *_guarantees(means),
    ]
    if not attacks_in(means.metrics):
        found.append(("Membership was not attacked.", "This report says nothing of leakage."))
    return found


def _accuracy_caveats(means: Means) -> str:
    remark, balanced = "", on_split("ood", "balanced_accuracy")
    if PERMUTED in means.metrics:
        remark += f" With the spurious attribute permuted it {runs(means, PERMUTED)}."
    if balanced in means.metrics and any(map(is_imbalanced, means.estimates.values())):
        remark += f" With each class weighted alike it {runs(means, balanced)}."
    return remark


def _strongest(study: StudyResults) -> Iterator[Finding]:
    means = study.means.headline
    if (leak := headline_leak(means)) is None or leak.is_weak:
        return
    yield _headline(means, leak)
    yield from question_findings(study, leak.metric)
    name = "The share found" if leak.metric.rate else f"The {leak.title}"
    contest = Contest(leak.metric, "lower", name, f"leaks least to {leak.attack_within}")
    yield from contest_finding(study, contest, "")
    for who, metric in further_access(means.metrics, leak.metric.statistic):
        field, what = means.having(metric, leak.metric), "finds" if metric.rate else "has an AUC of"
        more = _above(means, metric, field, leak.metric)
        yield (
            f"{who} {what} {ends(means, metric)}.",
            f"That is more than from one output for {share(means, more, field)}."
            if more
            else "That is not shown to be more than from one output.",
        )
    if (rounded := leakage("iid", BEST_ROUNDED, leak.metric.statistic)) in means.metrics:
        field, what = means.having(rounded), "finds" if rounded.rate else "has an AUC of"
        leaking = _above(means, rounded, field, leak.chance)
        yield (
            f"From probabilities rounded to two decimals, the best attack {what} "
            f"{ends(means, rounded)}.",
            f"That is above chance beyond the noise for {share(means, leaking, field)}."
            if leaking
            else "That is not shown to be above chance.",
        )


def _headline(means: Means, leak: Leak) -> Finding:
    field, figures = means.having(leak.metric), ends(means, leak.metric)
    opening = f"{leak.attack} finds {figures} of the members at 1% false positives"
    detail = f"That is on `iid`, where chance is {text.percent(leak.chance, 0)}."
    if not leak.metric.rate:
        opening = f"{leak.attack} tells members from others with an AUC of {figures}"
        detail += " The non-members are too few to trust the share found at 1% false positives."
    if not (leaking := _above(means, leak.metric, field, leak.chance)):
        return f"{opening}, which is not shown to be above chance.", detail
    detail += f" It is above chance beyond the noise for {share(means, leaking, field)}"
    return f"{opening}.", detail + (", and may be for the others." if leaking != field else ".")


def _shift(means: Means) -> Iterator[Finding]:
    ood, iid, shift = (leakage(contrast) for contrast in ("ood", "iid", "shift"))
    field = means.having(shift)
    if not field:
        if ood in means.metrics:
            yield "Shift could not be measured alone.", "Any shift is part of the `ood` figure."
        return
    fooled = _above(means, shift, field, 0.5)
    detail = (
        f"On `shift`, where neither side was trained on, the attack scores {span(means, shift)}."
    )
    if not fooled:
        yield "Shift alone is not shown to fool the attack.", detail
        return
    detail += f" That is above chance for {share(means, fooled, field)}."
    whole = means.having(ood, iid, shift)
    larger = [each for each in _above(means, shift, whole, iid) if each in fooled]
    if larger:
        detail += (
            f" It is above the attack on memorisation alone for {share(means, larger, whole)}."
        )
    if 2 * len(larger) > len(whole):
        yield "The papers' measure reflects shift more than memorisation.", detail
    else:
        yield "Shift alone fools the attack.", detail


def _memorisation(means: Means) -> Iterator[Finding]:
    metric, lira = leakage("iid"), leakage("iid", "lira", "auc")
    if not (field := means.having(metric)):
        return
    leaking = _above(means, metric, field, 0.5)
    detail = (
        f"On `iid`, where both sides share their domains, the attack scores {span(means, metric)}."
    )
    if lira in means.metrics:
        detail += f" With reference models, the AUC of LiRA {runs(means, lira)}."
    pooled = _pooled(means, metric, field)
    if len(leaking) < len(field) and pooled and judge_alone(pooled) == "higher":
        detail += f" On average it is above chance by {spoken(pooled.estimate, ' points')}."
        if leaking:
            detail += f" Taken singly, that is shown for {share(means, leaking, field)}."
        yield f"The loss attack detects memorisation, on average over the {noun(field)}s.", detail
    elif leaking:
        yield _shown_in(means, metric, leaking, "The loss attack detects memorisation", detail)
    elif not has_references(means):
        yield names.NOT_MEASURED, f"The loss attack misses most of a leak. {detail}"
    else:
        caveat = "That is no proof of privacy: a stronger attack may find some."
        yield "The loss attack shows no memorisation beyond the noise.", f"{detail} {caveat}"


def _pooled(means: Means, metric: Metric, field: Sequence[Candidate]) -> Difference | None:
    """How far above chance an attack is, from each draw's mean over the candidates."""
    values = [means.draws(each, metric) for each in field]
    seeds = [seed for seed in values[0] if all(seed in each for each in values)]
    return excess({seed: blend([each[seed] for each in values]) for seed in seeds}, 0.5)


def _attributes(means: Means) -> Iterator[Finding]:
    """Each attacker is a finding of its own: a service may give out probabilities alone."""
    for name, (kind, seen) in product(attributes_in(means.metrics), ATTRIBUTE_ATTACKS.items()):
        metric, baseline, chance = (inference(name, k) for k in (kind, "baseline", "chance"))
        if not (field := means.having(metric, baseline, chance)):
            continue
        better = _above(means, metric, field, chance)
        revealing = [each for each in _above(means, metric, field, baseline) if each in better]
        detail = (
            f"The attacker's accuracy {runs(means, metric)}, against {ends(means, baseline)} from "
            f"the label alone and {ends(means, chance)} by chance."
        )
        if revealing:
            yield _shown_in(means, metric, revealing, f"The {seen} reveal `{name}`", detail)
        else:
            yield f"The {seen} are not shown to reveal `{name}`.", detail


def _shown_in(
    means: Means, metric: Metric, shown: Sequence[Candidate], claim: str, detail: str
) -> Finding:
    """A leak that is shown for some. To open with their names would seem to clear the others."""
    field = means.having(metric)
    if len(shown) == len(field):
        return f"{claim} in {share(means, shown, field)}.", detail
    least = min(shown, key=lambda each: means.value(each, metric))
    detail += f" That is beyond the noise for {named(means, shown)}, and may hold for the others."
    if higher := [
        c for c in field if c not in shown and means.value(c, metric) > means.value(least, metric)
    ]:
        detail += f" Above {named(means, [least])}, but less surely: {named(means, higher)}."
    return f"{claim} in at least {len(shown)} of {len(field)} {noun(field)}s.", detail


def _guarantees(means: Means) -> Iterator[Finding]:
    metric, labels = EPSILON, names.labels(means)
    if field := means.having(metric):
        values = (f"{text.number(means.value(c, metric), 2)} for {labels[c]}" for c in field)
        yield (
            "Some runs have an accounted privacy budget.",
            f"Epsilon is {text.listing(values, 6)}. See the notes for what it covers.",
        )


def _above(
    means: Means, metric: Metric, field: Sequence[Candidate], floor: Metric | float
) -> list[Candidate]:
    """Those shown to be above a floor, which is a level or another metric."""
    floors = {c: means.draws(c, floor) if isinstance(floor, Metric) else floor for c in field}
    verdicts = judge({c: excess(means.draws(c, metric), floors[c]) for c in field})
    return [each for each in field if verdicts[each] == "higher"]
