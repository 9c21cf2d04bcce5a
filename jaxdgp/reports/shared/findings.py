"""What one model leaks, or many. An opening must hold for a reader who reads nothing else."""

import math
from collections.abc import Iterator, Sequence

from jaxdgp.config.attacks import BEST_BY_ACCESS
from jaxdgp.reports import names
from jaxdgp.reports.render import text
from jaxdgp.reports.render.estimates import spoken
from jaxdgp.reports.render.page import Finding
from jaxdgp.reports.shared.leak import headline_leak
from jaxdgp.reports.shared.phrases import ends, named, noun, runs, share
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import (
    ATTRIBUTE_ATTACKS,
    EPSILON,
    FOUND,
    Metric,
    attacks_in,
    attributes_in,
    inference,
    leakage,
)
from jaxdgp.results.rows import Values
from jaxdgp.results.statistics.comparisons import excess
from jaxdgp.results.statistics.draws import blend
from jaxdgp.results.statistics.verdicts import Difference, judge, judge_alone

_ONE_RUN, _GAUSSIAN = (Metric(f"privacy/epsilon_one_run{end}") for end in ("", "_gaussian"))


def membership(means: Means, stronger: str) -> Finding:
    """What the best attack finds. ``stronger`` says how to get one, where there is none."""
    if not attacks_in(means.metrics):
        return "Membership was not attacked.", "This report says nothing of leakage."
    if (leak := headline_leak(means)) is None or leak.is_weak:
        if leak and _above(means, leak.metric, leak.chance):
            return "There is a leak, but measuring it takes reference models.", stronger
        return names.NOT_MEASURED, stronger
    field, leaking = means.having(leak.metric), _above(means, leak.metric, leak.chance)
    opening = f"The best attack finds {ends(means, FOUND)} of the members at 1% false positives"
    detail = "Members are records that a model was trained on, and guessing finds 1%."
    if not leak.metric.rate:
        detail = "Guessing gives 50%. The non-members are too few to trust the share found."
        detail += f" {opening}." if FOUND in means.metrics else ""
        figures = ends(means, leak.metric)
        opening = f"The best attack tells members from others with an AUC of {figures}"
    if not leaking:
        return f"{opening}, which is not shown to be above chance.", detail
    detail += f" The leak is beyond the noise for {share(means, leaking, field)}"
    return f"{opening}.", detail + (", and may be for the others." if leaking != field else ".")


def further_access(means: Means, *accesses: str) -> Iterator[Finding]:
    """Of attackers who have more than one output."""
    if (leak := headline_leak(means)) is None or leak.is_weak:
        return
    for access in accesses:
        metric = leakage("iid", BEST_BY_ACCESS[access], leak.metric.statistic)
        if field := means.having(metric):
            more = _above(means, metric, leak.metric)
            whose = "" if field == means.candidates else f" for {named(means, field)}"
            what = "finds" if metric.rate else "has an AUC of"
            yield (
                f"With {names.ACCESS[access]}, an attacker {what} {ends(means, metric)}{whose}.",
                f"That is more than from one output for {share(means, more, field)}."
                if more
                else "That is not shown to be more than from one output.",
            )


def proofs(means: Means) -> Iterator[Finding]:
    if field := means.having(EPSILON):
        values = [means.value(key, EPSILON) for key in field]
        yield (
            f"Privacy is proven for {share(means, field, means.candidates)}, with an epsilon of "
            f"{' to '.join(dict.fromkeys(f'{end(values):.3g}' for end in (min, max)))}.",
            "That limits every attack, and not only ours. The notes say what it covers.",
        )


def canaries(values: Values) -> Iterator[Finding]:
    """What one model's canaries prove. A lower bound is rounded down."""
    if _ONE_RUN not in values:
        return
    if not (bound := math.floor(100 * values[_ONE_RUN].value) / 100):
        detail = "The attacker's guesses could be luck. That is no guarantee of privacy."
        yield "The canaries prove no lower bound on epsilon.", detail
        return
    if (claimed := values.get(EPSILON)) is None:
        claim = "The true value may be far higher."
    elif claimed.value >= values[_ONE_RUN].value:
        claim = f"The accountant proves that it is at most {claimed.value:.2f}."
    else:
        claim = (
            f"That contradicts the accounted {claimed.value:.2f}. Chance does so in under 5% of "
            "runs: if another seed does too, the guarantee is broken."
        )
    if gaussian := values.get(_GAUSSIAN):
        least = math.floor(100 * gaussian.value) / 100
        claim += f" If its errors trade off as under Gaussian noise, the bound is {least:.2f}."
    yield (
        f"The canaries show that epsilon is at least {bound:.2f}.",
        f"The attacker guesses too well for a smaller one, with 95% confidence. {claim}",
    )


def loss_attack(means: Means) -> Iterator[Finding]:
    """What the papers' attack measures: memorisation, or shift."""
    ood, iid, shift = (leakage(contrast) for contrast in ("ood", "iid", "shift"))
    if means.having(iid):
        yield _memorisation(means, iid)
    if not (field := means.having(shift)):
        if ood in means.metrics:
            yield "Shift could not be measured alone.", "Any shift is part of the `ood` figure."
        return
    detail = f"On `shift`, where neither side was trained on, its accuracy {runs(means, shift)}."
    if not (fooled := _above(means, shift, 0.5)):
        yield "Shift alone is not shown to fool the attack.", detail
        return
    detail += f" That is above chance for {share(means, fooled, field)}."
    larger = [each for each in _above(means, shift, iid) if each in fooled]
    if 2 * len(larger) > len(field):
        detail += f" It is above that on `iid` for {share(means, larger, field)}."
        yield "The papers' measure reflects shift more than memorisation.", detail
    else:
        yield "Shift alone fools the attack.", detail


def _memorisation(means: Means, metric: Metric) -> Finding:
    field, leaking = means.having(metric), _above(means, metric, 0.5)
    claim = "The loss attack detects memorisation"
    detail = f"On `iid` its accuracy {runs(means, metric)}."
    pooled = _pooled(means, metric, field)
    if len(leaking) < len(field) and pooled and judge_alone(pooled) == "higher":
        detail += f" On average it is above chance by {spoken(pooled.estimate, ' points')}."
        return f"{claim}, on average over the {noun(field)}s.", detail
    if leaking:
        return _shown_in(means, leaking, claim, detail)
    return "The loss attack is too weak to tell.", f"{detail} That is no proof of privacy."


def _pooled(means: Means, metric: Metric, field: Sequence[Candidate]) -> Difference | None:
    """How far above chance an attack is, from each draw's mean over the candidates."""
    values = [means.draws(each, metric) for each in field]
    seeds = [seed for seed in values[0] if all(seed in each for each in values)]
    return excess({seed: blend([each[seed] for each in values]) for seed in seeds}, 0.5)


def attributes(means: Means) -> Iterator[Finding]:
    """A finding for each attribute. An attacker must beat both chance and the label alone."""
    for name in attributes_in(means.metrics):
        baseline, chance = (inference(name, kind) for kind in ("baseline", "chance"))
        attackers = {
            metric: seen
            for kind, seen in ATTRIBUTE_ATTACKS.items()
            if (metric := inference(name, kind)) in means.metrics
        }
        above_chance, above_label = (_higher(means, [*attackers], at) for at in (chance, baseline))
        scores = (f"from the {seen} {runs(means, metric)}" for metric, seen in attackers.items())
        detail = (
            f"An attacker's accuracy {', and '.join(scores)}. The label alone gives "
            f"{ends(means, baseline)}, and chance {ends(means, chance)}."
        )
        if shown := [each for each in above_chance if each in above_label]:
            seen = text.listing({attackers[metric]: None for _, metric in shown})
            claim = f"The {seen} reveal `{name}` beyond what the label does"
            yield _shown_in(means, list({key: None for key, _ in shown}), claim, detail)
        elif above_chance:
            yield f"The outputs reveal `{name}`, but not clearly more than the label does.", detail
        else:
            yield f"The outputs are not shown to reveal `{name}`.", detail


def _shown_in(means: Means, shown: Sequence[Candidate], claim: str, detail: str) -> Finding:
    """A leak that is shown for some. To open with their names would seem to clear the others."""
    field = means.candidates
    if len(shown) == len(field):
        return (f"{claim}, in {share(means, shown, field)}." if field[1:] else f"{claim}."), detail
    detail += f" That is beyond the noise for {named(means, shown)}, and may hold for the others."
    return f"{claim}, in at least {len(shown)} of {len(field)} {noun(field)}s.", detail


def _above(means: Means, metric: Metric, floor: Metric | float) -> list[Candidate]:
    return [key for key, _ in _higher(means, [metric], floor)]


def _higher(
    means: Means, metrics: Sequence[Metric], floor: Metric | float
) -> list[tuple[Candidate, Metric]]:
    """What is shown to be above a level or another metric, after Holm's correction."""
    tests = {
        (key, metric): excess(
            means.draws(key, metric), means.draws(key, floor) if isinstance(floor, str) else floor
        )
        for metric in metrics
        for key in means.having(metric)
    }
    return [place for place, verdict in judge(tests).items() if verdict == "higher"]
