"""The claims of the stable-features paper, each judged on a study's results by a fixed rule."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from jaxdgp.reports import inference, names
from jaxdgp.reports.estimate import Estimate
from jaxdgp.reports.grid import ACCURACY, RANK, Arm, Grid, leakage
from jaxdgp.reports.inference import LEVEL, Test
from jaxdgp.reports.render import text

HOLDS, FAILS, NOISY = "holds", "does not hold", "too noisy to say"
# The measures of leakage on which a claim is judged, in turn.
LEAKAGES = {"ood": leakage("ood"), "iid": leakage("iid"), "lira": "mi/iid/lira/auc"}

_COMPARED = ("erm", "random_match", "irm", "csd", "matchdg")
# The paper uses Hybrid where the data has no perfect matches, and gives the two one column.
_PERFECT = ("perfect_match", "hybrid")
_LEAST_TO_CORRELATE = 4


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


def contenders(grid: Grid) -> Grid | None:
    """The paper's methods as configured, if the study has at least three of them."""
    plain = {arm.method: arm for arm in grid.arms if not arm.setting and arm.variant == ""}
    perfect = [method for method in _PERFECT if method in plain][:1]
    arms = [plain[method] for method in (*_COMPARED, *perfect) if method in plain]
    return grid.only(arms) if len(arms) >= 3 else None


def judge(grid: Grid) -> list[Claim]:
    """Every claim that the results of the `contenders` can test."""
    return [claim for claim in _claims(grid) if claim.verdicts]


def _claims(grid: Grid) -> Iterator[Claim]:
    def on_contrasts(verdict: Callable[[str], Verdict | None]) -> dict[str, Verdict]:
        return {name: found for name, metric in LEAKAGES.items() if (found := verdict(metric))}

    def alone(verdict: Verdict | None) -> dict[str, Verdict]:
        return {"": verdict} if verdict else {}

    by_method = {arm.method: arm for arm in grid.arms}
    perfect = next((by_method[method] for method in _PERFECT if method in by_method), None)
    matching = [arm for arm in (by_method.get("matchdg"), perfect) if arm]
    extreme = (
        "Holds if it is {} each other method beyond the noise; does not hold if one other is {} "
        "it, after Holm's correction."
    )
    yield Claim(
        f"{names.method(perfect.method) if perfect else ''} leaks least",
        extreme.format("below", "below"),
        on_contrasts(lambda metric: _extreme(grid, perfect, grid.arms, metric, -1)),
    )
    yield Claim(
        "Random-Match leaks most",
        extreme.format("above", "above"),
        on_contrasts(lambda m: _extreme(grid, by_method.get("random_match"), grid.arms, m, 1)),
    )
    yield Claim(
        "Mean rank predicts leakage better than target accuracy does",
        "For each seed, take the rank correlation over methods of leakage with mean rank, minus "
        "that with target error. Holds if the mean difference is above zero beyond the noise and "
        "the first correlation is positive; does not hold if either is below zero beyond it.",
        on_contrasts(lambda metric: _better_predictor(grid, metric)),
    )
    yield Claim(
        "The methods with stable features are the private ones",
        "Holds if every method has the same firm mark for stable features and for privacy in the "
        "table of marks; does not hold if one has opposite firm marks.",
        on_contrasts(lambda metric: _marks_agree(grid, metric)),
    )
    yield Claim(
        "CSD gives the domain away",
        "Holds if domain inference from logits is higher on CSD than on each method with learnt or "
        "perfect matches beyond the noise; does not hold if one of them is above it.",
        alone(_extreme(grid, by_method.get("csd"), matching, "ai/domain/logit_accuracy", 1)),
    )
    yield Claim(
        "Colour leakage goes with the drop on permuted colours",
        "For each seed, take the rank correlation over methods of colour inference from logits "
        "with the accuracy lost by permuting. Holds if its mean is above zero beyond the noise; "
        "does not hold if it is below.",
        alone(_colour(grid)),
    )


def _extreme(
    grid: Grid, subject: Arm | None, others: Sequence[Arm], metric: str, sign: int
) -> Verdict | None:
    """Whether ``subject`` is above (``sign`` 1) or below (-1) all of ``others``."""
    rivals = [arm for arm in grid.having(metric) if arm in others and arm != subject]
    if subject is None or grid.get(subject, metric) is None or not rivals:
        return None
    values = {arm: grid.by_seed(arm, metric) for arm in (subject, *rivals)}
    tests = inference.holm({arm: inference.paired(values[arm], values[subject]) for arm in rivals})
    beyond = [a for a, test in tests.items() if test.p < LEVEL and sign * test.estimate.value > 0]
    rival = max(beyond or rivals, key=lambda arm: sign * grid.value(arm, metric))
    own, other = (text.percent(grid.value(arm, metric)) for arm in (subject, rival))
    evidence = f"{own}, against {other} for {grid.labels[rival]}"
    if beyond:
        return Verdict(FAILS, evidence)
    return Verdict(NOISY if inference.not_beaten(subject, values, sign) else HOLDS, evidence)


def _columns_by_seed(grid: Grid, *metrics: str) -> dict[int, list[list[float]]]:
    """For each seed that every arm has finished, each metric's values over the arms."""
    columns = [[grid.by_seed(arm, metric) for arm in grid.having(*metrics)] for metric in metrics]
    if not columns[0]:
        return {}
    seeds = set.intersection(*(set(each) for column in columns for each in column))
    return {s: [[each[s].value for each in column] for column in columns] for s in sorted(seeds)}


def _correlation_test(values: Sequence[float], methods: int) -> Test:
    # Over few methods a rank correlation moves in coarse steps, so seeds often agree exactly.
    return inference.t_test(values, least_spread=12 / (methods**3 - methods))


def _correlation(x: Sequence[float], y: Sequence[float]) -> float:
    return inference.rank_correlation(x, y) or 0.0


def _signed(value: float) -> str:
    return text.number(value, 2, signed=True)


def _better_predictor(grid: Grid, metric: str) -> Verdict | None:
    seeds = list(_columns_by_seed(grid, metric, RANK, ACCURACY).values())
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
    if lead.negative or own.negative:
        return Verdict(FAILS, evidence)
    return Verdict(HOLDS if lead.positive and own.estimate.value > 0 else NOISY, evidence)


def _colour(grid: Grid) -> Verdict | None:
    metrics = "ai/color/logit_accuracy", ACCURACY, "accuracy/ood_permuted"
    seeds = list(_columns_by_seed(grid, *metrics).values())
    if not seeds or (methods := len(seeds[0][0])) < _LEAST_TO_CORRELATE:
        return None
    correlations = [
        _correlation(leaked, [a - b for a, b in zip(plain, permuted, strict=True)])
        for leaked, plain, permuted in seeds
    ]
    test = _correlation_test(correlations, methods)
    outcome = HOLDS if test.positive else FAILS if test.negative else NOISY
    return Verdict(outcome, f"correlation {_signed(test.estimate.value)}")


def marks(grid: Grid, metric: str, sign: int) -> dict[Arm, Mark]:
    """Good means nearer the best method than the worst. ``sign`` is 1 where higher is better."""
    arms = grid.having(metric)
    seeds = _columns_by_seed(grid, metric)
    if len(arms) < 2 or not seeds:
        return {}
    means = [statistics.fmean(each[0][i] for each in seeds.values()) for i in range(len(arms))]
    ends = means.index(min(means)), means.index(max(means))
    midpoint = {s: Estimate(sum(each[0][end] for end in ends) / 2) for s, each in seeds.items()}
    tests = {arm: inference.paired(grid.by_seed(arm, metric), midpoint) for arm in arms}
    # The two ends were picked from all pairs, and would otherwise often look apart by luck.
    apart = inference.paired(*(grid.by_seed(arms[end], metric) for end in ends))
    spread = apart is not None and apart.p * len(arms) * (len(arms) - 1) / 2 < LEVEL
    return {
        arm: Mark(sign * test.estimate.value >= 0, spread and test.p < LEVEL)
        for arm, test in tests.items()
        if test
    }


def _marks_agree(grid: Grid, metric: str) -> Verdict | None:
    stable, private = marks(grid, RANK, -1), marks(grid, metric, -1)
    arms = [arm for arm in stable if arm in private]
    if not arms:
        return None
    firm = [arm for arm in arms if stable[arm].firm and private[arm].firm]
    differing = [arm for arm in arms if stable[arm].good != private[arm].good]
    if refuting := [grid.labels[arm] for arm in differing if arm in firm]:
        return Verdict(FAILS, f"opposite marks for {text.listing(refuting)}")
    evidence = f"marks agree for {len(arms) - len(differing)} of {len(arms)}; {len(firm)} firm"
    return Verdict(HOLDS if len(firm) == len(arms) else NOISY, evidence)
