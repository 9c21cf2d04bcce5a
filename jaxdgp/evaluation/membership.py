"""The ``mi/`` measures of one contrast."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jaxdgp.config.attacks import BEST
from jaxdgp.evaluation import intervals, thresholds
from jaxdgp.evaluation.attackers import Attack
from jaxdgp.evaluation.columns import groups_of_units
from jaxdgp.evaluation.contrasts import Contrast, Sample
from jaxdgp.seeding import generator
from jaxdgp.types import Measure

RATES = (0.01, 0.001)
# A true-positive rate that rests on fewer expected false positives than this is flagged.
LEAST_FALSE_POSITIVES = 10
# Over the root of its rows, about what the learnt attacker's AUC gains on the rows that it fitted.
_OVERFIT = 5.0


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


def pick_best(contrast: Contrast, scores: Mapping[Attack, np.ndarray]) -> dict[str, Attack]:
    """The strongest attack on the fitting half, for ``accuracy``, ``auc`` and each rate."""
    found = {}
    for attack, values in scores.items():
        roc = contrast.picking.ranking(values).roc
        found[attack] = [roc.auc(), roc.advantage(), *(roc.at(rate).tpr for rate in RATES)]
    return strongest(found, contrast)


def strongest(found: Mapping[Attack, Sequence[Any]], contrast: Contrast) -> dict[str, Attack]:
    """`pick_best`, from each attack's AUC, advantage and true-positive rates."""
    learnt = [attack for attack in found if "learner" in attack.needs]
    to_beat = max(each[0] for attack, each in found.items() if attack not in learnt)
    overfit = _OVERFIT * np.sqrt(len(contrast.fit_set)) / len(contrast.fitting)
    # In order of AUC, which so breaks ties.
    rivals = sorted(
        (a for a in found if a not in learnt or found[a][0] - overfit > to_beat),
        key=lambda attack: -found[attack][0],
    )
    places = {"accuracy": 1, "auc": 0, **{f"tpr@{r}": 2 + at for at, r in enumerate(RATES)}}
    return {name: rivals[np.argmax([found[a][at] for a in rivals])] for name, at in places.items()}


def membership_measures(
    contrast: Contrast,
    scores: Mapping[Attack, np.ndarray],
    best: Mapping[str, Attack],
    classes: np.ndarray,
    seed: int,
    groups: np.ndarray,
) -> list[Measure]:
    """``scores`` holds one for every row of the predictions, and ``best`` is `pick_best`'s."""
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
    if best:
        found[BEST] = decided(best["accuracy"]) + ranked(contrast.scoring, best["auc"])[:1]
        for rate in RATES:
            each = ranked(contrast.scoring, best[f"tpr@{rate}"])
            found[BEST] += [measure for measure in each if measure.metric.endswith(f"@{rate}")]
    return [
        measure._replace(metric=f"mi/{contrast.name}/{name}{measure.metric}")
        for name, measures in found.items()
        for measure in measures
    ]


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
