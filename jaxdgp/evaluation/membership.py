"""The ``mi/`` measures of one contrast."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from jaxdgp.config.attacks import BEST_BY_ACCESS
from jaxdgp.evaluation import intervals, thresholds
from jaxdgp.evaluation.attackers import Attack
from jaxdgp.evaluation.columns import groups_of_units
from jaxdgp.evaluation.contrasts import Contrast, Sample
from jaxdgp.results.metrics import WON_BY
from jaxdgp.seeding import generator
from jaxdgp.types import Measure

_T = TypeVar("_T")

RATES = (0.01, 0.001)
# A true-positive rate that rests on fewer expected false positives than this is flagged.
LEAST_FALSE_POSITIVES = 10
# Over the root of its rows, about what the learnt attacker's AUC gains on the rows that it fitted.
_OVERFIT = 5.0
# The standard errors by which an attack that a rescaling moves must lead those that it does not.
# Otherwise the scale would decide the pick, and with it the headline.
_CLEAR_LEAD = 3.0


def is_flagged(sample: Sample, rate: float) -> bool:
    return sample.others * rate < LEAST_FALSE_POSITIVES - 1e-9


def judged_on(contrast: Contrast, attack: Attack) -> Sample:
    """The rows of an attack's AUC, true-positive rates and ROC curve."""
    return contrast.scoring if attack.is_fitted else contrast.whole


def ranking_measures(
    prefix: str,
    sample: Sample,
    scores: np.ndarray,
    slice: str = "",
    groups: np.ndarray | None = None,
) -> Iterator[Measure]:
    """The AUC, and for each rate the TPR, the false-positive rate achieved and the flag.

    With ``groups``, the `record_groups` of the predictions, they come with their `Errors`.
    """
    groups = None if groups is None else groups_of_units(groups[sample.rows], sample.units)
    ranking = sample.ranking(scores)
    yield ranking.auc().measure(f"{prefix}/auc", slice, groups)
    for rate in RATES:
        found = ranking.tpr(rate)
        errors = None if groups is None else ranking.tpr_errors(rate, groups)
        yield Measure(f"{prefix}/tpr@{rate}", found.tpr, found.low, found.high, slice, errors)
        yield Measure(f"{prefix}/fpr@{rate}", found.fpr, slice=slice)
        yield Measure(f"{prefix}/flagged@{rate}", float(is_flagged(sample, rate)), slice=slice)


def by_access(scores: Mapping[Attack, _T]) -> dict[str, dict[Attack, _T]]:
    """Those that compete for ``best``, and for each further access that some attack had."""
    found, allowed = {}, set()
    for access, title in BEST_BY_ACCESS.items():
        allowed.add(access)
        if any(attack.access == access for attack in scores):
            found[title] = {a: values for a, values in scores.items() if a.access in allowed}
    return found


def pick_best(contrast: Contrast, scores: Mapping[Attack, np.ndarray]) -> dict[str, Attack]:
    """The strongest attack on the fitting half, for ``accuracy``, ``auc`` and each rate."""
    found = {}
    for attack, values in scores.items():
        roc = contrast.picking.ranking(values).roc
        found[attack] = [roc.auc(), roc.advantage(), *(roc.at(rate).tpr for rate in RATES)]
    return strongest(found, contrast)


def strongest(
    found: Mapping[Attack, Sequence[Any]], contrast: Contrast, models: int = 1
) -> dict[str, Attack]:
    """`pick_best`, from each attack's AUC, advantage and true-positive rates over some models."""
    learnt = [attack for attack in found if "learner" in attack.needs]
    to_beat = max(each[0] for attack, each in found.items() if attack not in learnt)
    overfit = _OVERFIT * np.sqrt(len(contrast.fit_set)) / len(contrast.fitting)
    # In order of AUC, which so breaks ties.
    rivals = sorted(
        (a for a in found if a not in learnt or found[a][0] - overfit > to_beat),
        key=lambda attack: -found[attack][0],
    )
    values = np.array([found[attack] for attack in rivals], float)
    if any(attack.is_scale_free for attack in rivals):
        # Models that share their records are worth less than their number.
        errors = _standard_errors(values.max(0)[2:], *contrast.picking.sizes) / models**0.25
        values[[not (a.is_scale_free or a.is_users) for a in rivals]] -= _CLEAR_LEAD * errors
    places = {"accuracy": 1, "auc": 0, **{f"tpr@{r}": 2 + at for at, r in enumerate(RATES)}}
    return {name: rivals[values[:, at].argmax()] for name, at in places.items()}


def _standard_errors(tprs: np.ndarray, members: int, others: int) -> np.ndarray:
    """Roughly, of an AUC, an advantage, and these true-positive rates."""
    spread, tprs = np.sqrt(1 / members + 1 / others), np.maximum(tprs, RATES)
    of_cuts = (tprs * (1 - tprs)) ** 2 / (others * np.array(RATES))
    return np.r_[spread / np.sqrt(12), spread / 2, np.sqrt(tprs * (1 - tprs) / members + of_cuts)]


def winner(contrast: str, title: str, best: Mapping[str, Attack]) -> Measure:
    """Names the attack behind a best share found at 1% false positives."""
    return Measure(f"mi/{contrast}/{title}/{WON_BY}{best['tpr@0.01'].name}", 1.0)


def membership_measures(
    contrast: Contrast,
    scores: Mapping[Attack, np.ndarray],
    picks: Mapping[str, Mapping[str, Attack]],
    classes: np.ndarray,
    seed: int,
    groups: np.ndarray,
) -> list[Measure]:
    """``scores`` holds one for every row of the predictions. ``picks`` are `pick_best`'s."""
    known: dict[tuple[Sample, str], list[Measure]] = {}

    def ranked(sample: Sample, attack: Attack) -> list[Measure]:
        if (key := (sample, attack.ranks_as)) not in known:
            known[key] = list(ranking_measures("", sample, scores[attack], groups=groups))
        return known[key]

    def decided(attack: Attack) -> list[Measure]:
        if not contrast.has_halves:
            return []
        return decision_measures(contrast, attack, scores[attack], classes, seed, groups)

    found = {
        attack.name: decided(attack) + ranked(sample, attack)
        for attack in scores
        if len(sample := judged_on(contrast, attack))
    }
    for title, best in picks.items():
        found[title] = decided(best["accuracy"]) + ranked(contrast.scoring, best["auc"])[:1]
        for rate in RATES:
            each = ranked(contrast.scoring, best[f"tpr@{rate}"])
            found[title] += [measure for measure in each if measure.metric.endswith(f"@{rate}")]
    return [
        measure._replace(metric=f"mi/{contrast.name}/{name}{measure.metric}")
        for name, measures in found.items()
        for measure in measures
    ] + [winner(contrast.name, *each) for each in picks.items()]


def decision_measures(
    contrast: Contrast,
    attack: Attack,
    scores: np.ndarray,
    classes: np.ndarray,
    seed: int,
    groups: np.ndarray,
) -> list[Measure]:
    """``/accuracy`` and ``/advantage``, of a cut that is fitted on one half."""
    fit, sample = contrast.fit_set, contrast.score_set
    rows = np.concatenate([fit.rows, sample.rows])
    rng = generator(seed, f"{contrast.name} {attack.name} cut")
    cut = functools.partial(thresholds.cut, member=fit.positive, classes=classes[rows], rng=rng)
    said = attack.decide(scores[rows], cut)[len(fit) :]
    right = np.where(sample.positive, said, 1.0 - said)
    sides = [
        intervals.mean(right[side], sample.units[side], sample.weights[side])
        for side in (sample.positive, ~sample.positive)
    ]
    groups = groups_of_units(groups[sample.rows], sample.units)
    accuracy = intervals.average(sides, min(side.units for side in sides))
    measure = accuracy.measure("/accuracy", groups=groups)
    value, low, high = (2 * np.array(measure[1:4]) - 1).round(14).tolist()
    errors = intervals.grouped(2 * accuracy.errors, groups, accuracy.units)
    return [measure, Measure("/advantage", value, low, high, errors=errors)]
