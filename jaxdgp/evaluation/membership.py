"""The ``mi/`` measures of one contrast."""

import functools
from collections.abc import Iterator, Mapping

import numpy as np
from scipy import special

from jaxdgp.evaluation import intervals, thresholds
from jaxdgp.evaluation.contrasts import Contrast, Sample
from jaxdgp.seeding import generator
from jaxdgp.types import Measure

RATES = (0.01, 0.001)
# A true-positive rate that rests on fewer expected false positives than this is flagged.
LEAST_FALSE_POSITIVES = 10
# These scores have seen the fitting half, so only the scoring half may judge them.
FITTED = ("classifier", "rmia", "baseline")


def is_flagged(sample: Sample, rate: float) -> bool:
    return sample.sizes[1] * rate < LEAST_FALSE_POSITIVES - 1e-9


def judged_on(contrast: Contrast, attack: str) -> Sample:
    """The rows of an attack's AUC, true-positive rates and ROC curve."""
    return contrast.scoring if attack in FITTED else contrast.whole


def label_scores(contrast: Contrast, classes: np.ndarray) -> np.ndarray:
    """The baseline that never looks at the model: how much more often members have the label."""
    sample, count = contrast.fitting, classes.max() + 1
    members, others = (
        np.bincount(classes[sample.rows[side]], minlength=count) / side.sum()
        for side in (sample.positive, ~sample.positive)
    )
    return ((members - others) / np.maximum(members + others, 1e-12))[classes]


def ranking_measures(
    prefix: str, sample: Sample, scores: np.ndarray, slice: str = ""
) -> Iterator[Measure]:
    """The AUC, and for each rate the TPR, the false-positive rate achieved and the flag."""
    ranking = sample.ranking(scores)
    yield ranking.auc().measure(f"{prefix}/auc", slice)
    for rate in RATES:
        found = ranking.tpr(rate)
        yield Measure(f"{prefix}/tpr@{rate}", found.tpr, found.low, found.high, slice)
        yield Measure(f"{prefix}/fpr@{rate}", found.fpr, slice=slice)
        yield Measure(f"{prefix}/flagged@{rate}", float(is_flagged(sample, rate)), slice=slice)


def membership_measures(
    contrast: Contrast, scores: Mapping[str, np.ndarray], classes: np.ndarray, rule: str, seed: int
) -> list[Measure]:
    """``scores`` maps each attack to a score for every row of the predictions."""
    measures: list[Measure] = []
    for attack, values in scores.items():
        sample = judged_on(contrast, attack)
        if not len(sample):
            continue
        ranked = list(ranking_measures("", sample, values))
        # Yeom's attack orders the rows as the loss does, and differs only in how it decides.
        for name in ("loss", "bounded_loss") if attack == "loss" else (attack,):
            prefix = f"mi/{contrast.name}/{name}"
            if contrast.has_halves:
                said = _decide(contrast, name, values, classes, rule, seed)
                measures += _accuracy_measures(prefix, contrast.score_set, said)
            measures += [each._replace(metric=prefix + each.metric) for each in ranked]
    return measures


def _decide(
    contrast: Contrast, attack: str, scores: np.ndarray, classes: np.ndarray, rule: str, seed: int
) -> np.ndarray:
    """The chance that the attack says "member", for each row of the scoring set."""
    fit, rows = contrast.fit_set, contrast.score_set.rows
    known, asked = scores[fit.rows], scores[rows]
    if attack == "bounded_loss":
        return special.expit(asked)
    if attack in ("classifier", "baseline"):
        return asked > 0
    if attack not in ("loss", "entropy", "modified_entropy"):
        rule = "best"
    if attack == "loss" and rule != "best":
        # These rules divide or average the loss itself, so its rank will not do.
        known, asked = special.log_expit(known), special.log_expit(asked)
    rng = generator(seed, f"{contrast.name} {attack} cut")
    rules: dict[str, thresholds.Rule] = {
        "best": thresholds.best_cut,
        "paper": functools.partial(thresholds.paper_cut, rng=rng),
        "class_mean": thresholds.mean_cut,
    }
    if rule != "class_mean" and attack != "modified_entropy":
        return asked >= rules[rule](known, fit.positive)
    least = 1 if rule == "class_mean" else thresholds.RARE_CLASS
    count = classes.max() + 1
    cuts = thresholds.class_cuts(rules[rule], known, fit.positive, classes[fit.rows], count, least)
    return asked >= cuts[classes[rows]]


def _accuracy_measures(prefix: str, sample: Sample, said: np.ndarray) -> list[Measure]:
    right = np.where(sample.positive, said, 1.0 - said)
    sides = [intervals.mean(right[s], sample.units[s]) for s in (sample.positive, ~sample.positive)]
    accuracy = intervals.average(sides, min(side.units for side in sides))
    measure = accuracy.measure(f"{prefix}/accuracy")
    advantage = (2 * np.array(measure[1:4]) - 1).round(14).tolist()
    return [measure, Measure(f"{prefix}/advantage", *advantage)]
