"""The claims of the stable-features paper, each judged on a study's results by a fixed rule."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from jaxdgp.reports import names
from jaxdgp.reports.render import text
from jaxdgp.results.means import Candidate, Means
from jaxdgp.results.metrics import (
    ACCURACY,
    LOGIT_ACCURACY,
    PERMUTED,
    RANK,
    Metric,
    inference,
    leakage,
)
from jaxdgp.statistics import verdicts
from jaxdgp.statistics.comparisons import not_beaten, paired, rank_correlation, t_test
from jaxdgp.statistics.estimate import Estimate
from jaxdgp.statistics.verdicts import LEVEL, Difference, judge_alone

HOLDS, FAILS, NOISY = "holds", "does not hold", "too noisy to say"
# The measures of leakage on which a claim is judged, in turn.
LEAKAGES = {"ood": leakage("ood"), "iid": leakage("iid"), "lira": leakage("iid", "lira", "auc")}

_COMPARED = ("erm", "random_match", "irm", "csd", "matchdg")
# The paper uses Hybrid where the data has no perfect matches, and gives the two one column.
_PERFECT = ("perfect_match", "hybrid")
_LEAST_TO_CORRELATE = 4
_DOMAIN, _COLOUR = (inference(name, LOGIT_ACCURACY) for name in ("domain", "color"))


class Verdict(NamedTuple):
    outcome: str
    evidence: str


class Claim(NamedTuple):
    """A claim with its verdict on each of `LEAKAGES`; under "" if it is not about membership."""

    statement: str
    rule: str
    verdicts: Mapping[str, Verdict]


class Mark(NamedTuple):
    """A cell of the paper's Table 3: whether a method is on the good side, and whether surely."""

    good: bool
    firm: bool


def contenders(means: Means) -> Means | None:
    """The paper's methods as configured, if the study has at least three of them."""
    plain = {key.method: key for key in means.candidates if not key.variant}
    perfect = [method for method in _PERFECT if method in plain][:1]
    candidates = [plain[method] for method in (*_COMPARED, *perfect) if method in plain]
    return means.only(candidates) if len(candidates) >= 3 else None


def judge(means: Means) -> list[Claim]:
    """Every claim that the results of the `contenders` can test."""
    return [claim for claim in _claims(means) if claim.verdicts]


def _claims(means: Means) -> Iterator[Claim]:
    def on_contrasts(verdict: Callable[[Metric], Verdict | None]) -> dict[str, Verdict]:
        return {name: found for name, metric in LEAKAGES.items() if (found := verdict(metric))}

    def alone(verdict: Verdict | None) -> dict[str, Verdict]:
        return {"": verdict} if verdict else {}

    everyone, by_method = means.candidates, {key.method: key for key in means.candidates}
    perfect = next((by_method[method] for method in _PERFECT if method in by_method), None)
    matching = [key for key in (by_method.get("matchdg"), perfect) if key]
    extreme = (
        "Holds if it is {} each other method beyond the noise; does not hold if one other is {} "
        "it, after Holm's correction."
    )
    yield Claim(
        f"{names.method(perfect.method) if perfect else ''} leaks least",
        extreme.format("below", "below"),
        on_contrasts(lambda metric: _extreme(means, perfect, everyone, metric, -1)),
    )
    yield Claim(
        "Random-Match leaks most",
        extreme.format("above", "above"),
        on_contrasts(lambda m: _extreme(means, by_method.get("random_match"), everyone, m, 1)),
    )
    yield Claim(
        "Mean rank predicts leakage better than target accuracy does",
        "For each seed, take the rank correlation over methods of leakage with mean rank, minus "
        "that with target error. Holds if the mean difference is above zero beyond the noise and "
        "the first correlation is positive; does not hold if either is below zero beyond it.",
        on_contrasts(lambda metric: _better_predictor(means, metric)),
    )
    yield Claim(
        "The methods with stable features are the private ones",
        "Holds if every method has the same firm mark for stable features and for privacy in the "
        "table of marks; does not hold if one has opposite firm marks.",
        on_contrasts(lambda metric: _marks_agree(means, metric)),
    )
    yield Claim(
        "CSD gives the domain away",
        "Holds if domain inference from logits is higher on CSD than on each method with learnt or "
        "perfect matches beyond the noise; does not hold if one of them is above it.",
        alone(_extreme(means, by_method.get("csd"), matching, _DOMAIN, 1)),
    )
    yield Claim(
        "Colour leakage goes with the drop on permuted colours",
        "For each seed, take the rank correlation over methods of colour inference from logits "
        "with the accuracy lost by permuting. Holds if its mean is above zero beyond the noise; "
        "does not hold if it is below.",
        alone(_colour(means)),
    )


def _extreme(
    means: Means, subject: Candidate | None, others: Sequence[Candidate], metric: Metric, sign: int
) -> Verdict | None:
    """Whether ``subject`` is above (``sign`` 1) or below (-1) all of ``others``."""
    rivals = [key for key in means.having(metric) if key in others and key != subject]
    if subject is None or means.get(subject, metric) is None or not rivals:
        return None
    values = {key: means.by_seed(key, metric) for key in (subject, *rivals)}
    side: verdicts.Verdict = "higher" if sign > 0 else "lower"
    found = verdicts.judge({c: paired(values[c], values[subject]) for c in rivals})
    beyond = [each for each in rivals if found[each] == side]
    rival = max(beyond or rivals, key=lambda candidate: sign * means.value(candidate, metric))
    own, other = (text.percent(means.value(key, metric)) for key in (subject, rival))
    evidence = f"{own}, against {other} for {names.labels(means)[rival]}"
    if beyond:
        return Verdict(FAILS, evidence)
    return Verdict(NOISY if not_beaten(subject, values, side) else HOLDS, evidence)


def _columns_by_seed(means: Means, *metrics: Metric) -> dict[int, list[list[float]]]:
    """For each seed that every candidate has finished, each metric's values over the candidates."""
    columns = [[means.by_seed(key, metric) for key in means.having(*metrics)] for metric in metrics]
    if not columns[0]:
        return {}
    seeds = set.intersection(*(set(each) for column in columns for each in column))
    return {s: [[each[s].value for each in column] for column in columns] for s in sorted(seeds)}


def _correlation_test(values: Sequence[float], methods: int) -> Difference:
    # Over few methods a rank correlation moves in coarse steps, so seeds often agree exactly.
    return t_test(values, least_spread=12 / (methods**3 - methods))


def _correlation(x: Sequence[float], y: Sequence[float]) -> float:
    return rank_correlation(x, y) or 0.0


def _signed(value: float) -> str:
    return text.number(value, 2, signed=True)


def _better_predictor(means: Means, metric: Metric) -> Verdict | None:
    seeds = list(_columns_by_seed(means, metric, RANK, ACCURACY).values())
    if not seeds or (methods := len(seeds[0][0])) < _LEAST_TO_CORRELATE:
        return None
    by_rank = [_correlation(leaked, rank) for leaked, rank, _ in seeds]
    by_error = [-_correlation(leaked, accuracy) for leaked, _, accuracy in seeds]
    own = _correlation_test(by_rank, methods)
    lead = _correlation_test([a - b for a, b in zip(by_rank, by_error, strict=True)], methods)
    evidence = (
        f"correlation {_signed(own.estimate.value)} with mean rank, "
        f"{_signed(statistics.fmean(by_error))} with target error"
    )
    if "lower" in (judge_alone(lead), judge_alone(own)):
        return Verdict(FAILS, evidence)
    holds = judge_alone(lead) == "higher" and own.estimate.value > 0
    return Verdict(HOLDS if holds else NOISY, evidence)


def _colour(means: Means) -> Verdict | None:
    seeds = list(_columns_by_seed(means, _COLOUR, ACCURACY, PERMUTED).values())
    if not seeds or (methods := len(seeds[0][0])) < _LEAST_TO_CORRELATE:
        return None
    correlations = [
        _correlation(leaked, [a - b for a, b in zip(plain, permuted, strict=True)])
        for leaked, plain, permuted in seeds
    ]
    test = _correlation_test(correlations, methods)
    outcome = {"higher": HOLDS, "lower": FAILS, "open": NOISY}[judge_alone(test)]
    return Verdict(outcome, f"correlation {_signed(test.estimate.value)}")


def marks(means: Means, metric: Metric, sign: int) -> dict[Candidate, Mark]:
    """Good means nearer the best method than the worst. ``sign`` is 1 where higher is better."""
    candidates = means.having(metric)
    seeds = _columns_by_seed(means, metric)
    if len(candidates) < 2 or not seeds:
        return {}
    own = [statistics.fmean(each[0][i] for each in seeds.values()) for i in range(len(candidates))]
    ends = own.index(min(own)), own.index(max(own))
    midpoint = {s: Estimate(sum(each[0][end] for end in ends) / 2) for s, each in seeds.items()}
    tests = {key: paired(means.by_seed(key, metric), midpoint) for key in candidates}
    # The two ends were picked from all pairs, and would otherwise often look apart by luck.
    apart = paired(*(means.by_seed(candidates[end], metric) for end in ends))
    spread = apart is not None and apart.p * len(candidates) * (len(candidates) - 1) / 2 < LEVEL
    return {
        key: Mark(sign * test.estimate.value >= 0, spread and judge_alone(test) != "open")
        for key, test in tests.items()
        if test
    }


def _marks_agree(means: Means, metric: Metric) -> Verdict | None:
    stable, private = marks(means, RANK, -1), marks(means, metric, -1)
    both = [key for key in stable if key in private]
    if not both:
        return None
    firm = [key for key in both if stable[key].firm and private[key].firm]
    differing = [key for key in both if stable[key].good != private[key].good]
    if refuting := [names.labels(means)[key] for key in differing if key in firm]:
        return Verdict(FAILS, f"opposite marks for {text.listing(refuting)}")
    evidence = f"marks agree for {len(both) - len(differing)} of {len(both)}; {len(firm)} firm"
    return Verdict(HOLDS if len(firm) == len(both) else NOISY, evidence)
