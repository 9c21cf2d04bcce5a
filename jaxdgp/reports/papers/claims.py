"""The claims of the stable-features paper, each judged on a study's results by a fixed rule."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxdgp.reports import names
from jaxdgp.reports.render import text
from jaxdgp.results.means import LEAST_TO_CORRELATE, Candidate, Means
from jaxdgp.results.metrics import (
    ACCURACY,
    LOGIT_ACCURACY,
    PERMUTED,
    RANK,
    Metric,
    inference,
    leakage,
)
from jaxdgp.results.statistics import verdicts
from jaxdgp.results.statistics.comparisons import against_zero, rank_correlations
from jaxdgp.results.statistics.noise import weighted_sum
from jaxdgp.results.statistics.verdicts import LEVEL, judge_alone

HOLDS, FAILS, NOISY = "holds", "does not hold", "too noisy to say"
FEW = "too few methods"
# The measures of leakage on which a claim is judged, in turn.
LEAKAGES = {name: leakage(name) for name in ("ood", "shift", "iid")}
LEAKAGES["lira"] = leakage("iid", "lira", "auc")

_COMPARED = ("erm", "random_match", "irm", "csd", "matchdg")
# The paper uses Hybrid where the data has no perfect matches, and gives the two one column.
_PERFECT = ("perfect_match", "hybrid")
_ALIKE = "the methods leak the same"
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
    """Every claim that the results can test: of the `contenders`, or as a correlation of all."""
    if (papers := contenders(means)) is None:
        return []
    plain = means.only([key for key in means.candidates if not key.variant])
    return [claim for claim in _claims(papers, plain) if claim.verdicts]


def _claims(means: Means, every_method: Means) -> Iterator[Claim]:
    def on_contrasts(verdict: Callable[[Metric], Verdict | None]) -> dict[str, Verdict]:
        return {name: found for name, metric in LEAKAGES.items() if (found := verdict(metric))}

    def alone(verdict: Verdict | None) -> dict[str, Verdict]:
        return {"": verdict} if verdict else {}

    everyone, by_method = means.candidates, {key.method: key for key in means.candidates}
    perfect = next((by_method[method] for method in _PERFECT if method in by_method), None)
    matching = [key for key in (by_method.get("matchdg"), perfect) if key]
    extreme = (
        "Holds if it is {} each other method beyond the noise; does not hold if one other is {} "
        "it or the same, after Holm's correction."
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
        "Take the rank correlation of leakage with mean rank, minus that with target error, over "
        "all methods but noisy and constant ones. Holds if it is above zero beyond the noise and "
        "the first correlation is positive; does not hold if either is at most zero beyond the "
        "noise, or all methods leak the same.",
        on_contrasts(lambda metric: _better_predictor(every_method, metric)),
    )
    yield Claim(
        "The methods with stable features are the private ones",
        "Holds if every method has the same firm mark for stable features and for privacy in the "
        "table of marks; does not hold if one has opposite firm marks, or they all leak the same "
        "although their features differ.",
        on_contrasts(lambda metric: _marks_agree(means, metric)),
    )
    yield Claim(
        "CSD gives the domain away",
        "Holds if domain inference from logits is higher on CSD than on each method with learnt or "
        "perfect matches beyond the noise; does not hold if one of them is above it or the same.",
        alone(_extreme(means, by_method.get("csd"), matching, _DOMAIN, 1)),
    )
    yield Claim(
        "Colour leakage goes with the drop on permuted colours",
        "Take the rank correlation over methods of colour inference from logits with the accuracy "
        "lost by permuting. Holds if it is above zero beyond the noise; does not hold if it is at "
        "most zero.",
        alone(_colour(every_method)),
    )


def _extreme(
    means: Means, subject: Candidate | None, others: Sequence[Candidate], metric: Metric, sign: int
) -> Verdict | None:
    """Whether ``subject`` is above (``sign`` 1) or below (-1) all of ``others``."""
    rivals = [key for key in means.having(metric) if key in others and key != subject]
    if subject is None or means.get(subject, metric) is None or not rivals:
        return None
    side, opposite = ("higher", "lower") if sign > 0 else ("lower", "higher")
    tests = {key: means.compare(subject, key, metric) for key in rivals}
    found = verdicts.judge(tests)
    refuting = [key for key in rivals if found[key] in (opposite, "same")]
    rival = max(refuting or rivals, key=lambda candidate: sign * means.value(candidate, metric))
    own, other = (text.percent(means.value(key, metric)) for key in (subject, rival))
    evidence = f"{own}, against {other} for {names.labels(means)[rival]}"
    if refuting:
        return Verdict(FAILS, evidence + (": the same" if found[rival] == "same" else ""))
    # It must pass every test, so the tests need no correction.
    holds = all(judge_alone(test) == side for test in tests.values())
    return Verdict(HOLDS if holds else NOISY, evidence)


def _alike(means: Means, metric: Metric) -> bool:
    """Whether no two methods differ by enough to matter."""
    pairs = itertools.combinations(means.having(metric), 2)
    return all(judge_alone(means.compare(*pair, metric)) == "same" for pair in pairs)


def _surely(holds: np.ndarray, tests: int = 1) -> bool:
    """Whether a statement is true of the means, and of nearly all that the noise allows."""
    return len(holds) > 1 and bool(holds[0] and holds.mean() >= 1 - LEVEL / 2 / tests)


def _signed(value: float) -> str:
    return text.number(float(value), 2, signed=True)


def _too_few(means: Means, *metrics: Metric) -> Verdict | None:
    count = len(means.ordinary(*metrics))
    return Verdict(FEW, f"{count} of the {LEAST_TO_CORRELATE} needed") if count else None


def _better_predictor(means: Means, metric: Metric) -> Verdict | None:
    if (found := means.samples(metric, RANK, ACCURACY)) is None:
        return _too_few(means, metric, RANK, ACCURACY)
    if _alike(means.only(means.ordinary(metric)), metric):
        return Verdict(FAILS, _ALIKE)
    leaked, rank, accuracy = found
    by_rank, by_error = rank_correlations(leaked, rank), rank_correlations(leaked, -accuracy)
    evidence = f"correlation {_signed(by_rank[0])} with mean rank, "
    evidence += f"{_signed(by_error[0])} with target error"
    if _surely(by_rank <= by_error, 2) or _surely(by_rank <= 0, 2):
        return Verdict(FAILS, evidence)
    return Verdict(HOLDS if _surely(by_rank > by_error) and by_rank[0] > 0 else NOISY, evidence)


def _colour(means: Means) -> Verdict | None:
    if (found := means.samples(_COLOUR, ACCURACY, PERMUTED)) is None:
        return _too_few(means, _COLOUR, ACCURACY, PERMUTED)
    leaked, plain, permuted = found
    rho = rank_correlations(leaked, plain - permuted)
    outcome = HOLDS if _surely(rho > 0) else FAILS if _surely(rho <= 0) else NOISY
    return Verdict(outcome, f"correlation {_signed(rho[0])}")


def marks(means: Means, metric: Metric, sign: int) -> dict[Candidate, Mark]:
    """Good means nearer the best method than the worst. ``sign`` is 1 where higher is better."""
    if len(field := means.having(metric)) < 2:
        return {}
    least, *_, most = sorted(field, key=lambda key: means.value(key, metric))
    # The two ends were picked from all pairs, and would otherwise often look apart by luck.
    pairs = {pair: means.compare(*pair, metric) for pair in itertools.combinations(field, 2)}
    found = verdicts.judge(pairs)
    spread = found.get((least, most), found.get((most, least))) in ("higher", "lower")
    marked = {}
    for key in field:
        weights = {least: -0.5, most: -0.5}
        weights[key] = weights.get(key, 0) + 1
        if mean := weighted_sum([(w, means.draws(each, metric)) for each, w in weights.items()]):
            firm = spread and judge_alone(against_zero(mean)) != "open"
            marked[key] = Mark(sign * mean.value >= 0, firm)
    return marked


def _marks_agree(means: Means, metric: Metric) -> Verdict | None:
    stable, private = marks(means, RANK, -1), marks(means, metric, -1)
    both = [key for key in stable if key in private]
    if not both:
        return None
    if any(mark.firm for mark in stable.values()) and _alike(means, metric):
        return Verdict(FAILS, _ALIKE)
    firm = [key for key in both if stable[key].firm and private[key].firm]
    differing = [key for key in both if stable[key].good != private[key].good]
    if refuting := [names.labels(means)[key] for key in differing if key in firm]:
        return Verdict(FAILS, f"opposite marks for {text.listing(refuting)}")
    evidence = f"marks agree for {len(both) - len(differing)} of {len(both)}; {len(firm)} firm"
    return Verdict(HOLDS if len(firm) == len(both) else NOISY, evidence)
