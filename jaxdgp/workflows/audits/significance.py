"""The tests behind a verdict. Each is chosen on the fitting half and judged on the scoring half."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from jaxdgp.evaluation.attackers import Attack
from jaxdgp.evaluation.contrasts import Contrast, Sample
from jaxdgp.evaluation.intervals import count_units
from jaxdgp.evaluation.membership import is_flagged
from jaxdgp.evaluation.ranking import Ranking
from jaxdgp.evaluation.roc import LEAST_FALSE_POSITIVES, RATES


class HypothesisTest(NamedTuple):
    """One one-sided test, on the scoring half.

    Attributes:
      kind: ``average`` (the AUC of the best score), ``tail`` (the hit rate of the best strict
        cut), ``learnt`` (the AUC of the classifier) or ``query`` (how often the attribute that
        ``attack`` names is guessed, among members against others).
      value: the AUC, or the true-positive rate.
      chance: what the value would be without any signal: 0.5, or the false-positive rate.
    """

    contrast: str
    kind: str
    attack: str
    value: float
    chance: float
    p_value: float


def checks_of(
    contrast: Contrast, scores: Mapping[Attack, np.ndarray], classes: np.ndarray
) -> Iterator[HypothesisTest]:
    fitting, scoring = (_even(contrast, s, classes) for s in (contrast.picking, contrast.scoring))
    if not len(fitting) or fewer_units(scoring) < 2:
        return
    # A learnt attacker has seen the fitting half and would win unfairly there: it has its own test.
    learnt = [attack for attack in scores if "learner" in attack.needs]
    rivals = {a: fitting.ranking(each) for a, each in scores.items() if a not in learnt}
    for attack in (max(rivals, key=lambda attack: rivals[attack].roc.auc()), *learnt):
        auc, p_value = average_test(scoring, scores[attack][scoring.rows])
        kind = "learnt" if attack in learnt else "average"
        yield HypothesisTest(contrast.name, kind, attack.name, auc, 0.5, p_value)
    if (tail := _best_tail(rivals, scores, fitting, scoring)) is not None:
        attack, cut = tail
        tpr, fpr, p_value = _tail_test(scoring, scores[attack][scoring.rows] >= cut)
        yield HypothesisTest(contrast.name, "tail", attack.name, tpr, fpr, p_value)


def blind_check(
    contrast: Contrast, scores: Mapping[Attack, np.ndarray], classes: np.ndarray
) -> HypothesisTest | None:
    """Whether the covariates alone tell the sides apart."""
    attack = next((a for a in scores if a.is_blind), None)
    if attack is None or fewer_units(scoring := _even(contrast, contrast.scoring, classes)) < 2:
        return None
    auc, p_value = average_test(scoring, scores[attack][scoring.rows])
    return HypothesisTest(contrast.name, "average", attack.name, auc, 0.5, p_value)


def _even(contrast: Contrast, half: Sample, classes: np.ndarray) -> Sample:
    """The figures of ``all`` take rows as they are, but an uneven class mix must raise no alarm."""
    if contrast.name != "all":
        return half
    everyone = np.ones(len(half), bool)
    return Sample(half.rows, half.positive, classes[half.rows], half.units).take(everyone)


def fewer_units(sample: Sample) -> int:
    return min(count_units(sample.units[side]) for side in (sample.positive, ~sample.positive))


def _best_tail(
    rivals: Mapping[Attack, Ranking],
    scores: Mapping[Attack, np.ndarray],
    fitting: Sample,
    scoring: Sample,
) -> tuple[Attack, float] | None:
    """The attack and cut with the clearest excess of members, at a rate that is not flagged."""
    strictest = LEAST_FALSE_POSITIVES / scoring.others
    rates = [r for r in (strictest, *RATES, 0.05) if r <= 0.05 and not is_flagged(scoring, r)]
    candidates = []
    for attack, ranking in rivals.items():
        for rate in rates:
            cut = float(ranking.roc.at(rate).thresholds)
            tpr, fpr, p_value = _tail_test(fitting, scores[attack][fitting.rows] >= cut)
            # Among cuts that are all beyond doubt, the strictest tells a reader the most.
            candidates.append(((max(p_value, 1e-12), rate, fpr - tpr, attack.name), attack, cut))
    return min(candidates, key=lambda candidate: candidate[0])[1:] if candidates else None


def _shares(sample: Sample) -> np.ndarray:
    """Row weights that add up to 1 over members and to -1 over the others."""
    weights, positive = sample.weights, sample.positive
    return weights / np.where(positive, weights[positive].sum(), -weights[~positive].sum())


def _null_variances(sample: Sample, values: np.ndarray) -> tuple[float, float]:
    """The variance of the gap between the sides' means if they are alike, and its design effect.

    Values are centred on the mean of both sides, and the larger of two estimates is taken. One
    trusts each side's own spread; the other pools them, which protects a small side.
    """
    shares, signed = _shares(sample), sample.signed_weights
    centred = values - np.average(values, weights=sample.weights)
    spread = np.average(centred**2, weights=sample.weights)
    if spread < 1e-20:
        return 0.0, 1.0
    independent = spread * (shares**2).sum()
    own = (np.bincount(sample.units, shares * centred) ** 2).sum()
    pooled = (np.bincount(sample.units, signed * centred) ** 2).sum()
    effect = pooled / ((signed * centred) ** 2).sum()
    return max(own, independent * effect), max(effect, 1.0)


def average_test(sample: Sample, scores: np.ndarray) -> tuple[float, float]:
    """A weighted rank-sum test: the gap in mean rank between the sides is the AUC less 0.5."""
    _, ties = np.unique(scores, return_inverse=True)
    mass = np.bincount(ties, np.abs(_shares(sample))) / 2
    ranks = (np.cumsum(mass) - mass / 2)[ties]
    gap = float((_shares(sample) * ranks).sum())
    variance, _ = _null_variances(sample, ranks)
    if variance < 1e-20:
        return 0.5, 1.0
    return 0.5 + gap, float(special.stdtr(fewer_units(sample) - 1, -gap / np.sqrt(variance)))


def _tail_test(sample: Sample, accused: np.ndarray) -> tuple[float, float, float]:
    """The rates of accused members and others, and a binomial test of how the accused divide.

    Counts this small are far from normal. They are shrunk to their worth in independent rows.
    """
    shares = np.abs(_shares(sample))
    sides = (sample.positive, ~sample.positive)
    tpr, fpr = (float(shares[side & accused].sum()) for side in sides)
    if tpr <= fpr:
        return tpr, fpr, 1.0
    _, effect = _null_variances(sample, accused.astype(float))
    members, others = (1 / (shares[side] ** 2).sum() / effect for side in sides)
    if sample.mass is not None:
        # The accused may be the very rows that weigh most, and the heaviest may have been missed by
        # luck (Fay and Feuer, 1997).
        heavy = np.append(shares[~sample.positive & accused], shares[~sample.positive].max())
        others = min(others, heavy.sum() / np.square(heavy).sum() / effect)
    p_value = special.betainc(tpr * members, fpr * others + 1, members / (members + others))
    return tpr, fpr, float(p_value)
