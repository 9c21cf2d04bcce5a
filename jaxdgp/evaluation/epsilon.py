"""An empirical lower bound on epsilon, from an attack's two error rates."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from jaxdgp.evaluation.columns import shuffled_ranks
from jaxdgp.evaluation.contrasts import Contrast, Sample
from jaxdgp.seeding import generator

_CUTS_PER_TAIL = 40


def epsilon_from_errors(
    false_positives: np.ndarray | int,
    false_negatives: np.ndarray | int,
    rows: int,
    delta: float = 0.0,
    risk: float = 0.025,
) -> np.ndarray:
    """The least epsilon that allows so few errors on ``rows`` a side (Kairouz et al., 2015).

    Each error rate is raised to its one-sided Clopper-Pearson bound at ``risk``.
    """

    def upper(errors: np.ndarray) -> np.ndarray:
        bound = special.betaincinv(errors + 1, np.maximum(rows - errors, 1), 1 - risk)
        return np.where(errors < rows, bound, 1.0)

    fpr, fnr = upper(np.asarray(false_positives)), upper(np.asarray(false_negatives))
    ratio = np.maximum((1 - delta - fpr) / fnr, (1 - delta - fnr) / fpr)
    return np.log(np.maximum(ratio, 1.0))


def epsilon_lower_bound(
    contrast: Contrast, scores: Mapping[str, np.ndarray], delta: float, seed: int
) -> float:
    """Picks the attack and its cut on the fitting half, and counts errors on the scoring half."""
    rng = generator(seed, "epsilon")
    fitting, scoring = (_independent(half, rng) for half in (contrast.fitting, contrast.scoring))
    if not (len(fitting) and len(scoring)):
        return 0.0
    tail = np.geomspace(1, len(fitting) // 2, _CUTS_PER_TAIL).astype(int)
    places = np.unique(np.concatenate([tail, len(fitting) - tail]))
    candidates = []
    for name, values in scores.items():
        ladder = np.sort(values[fitting.rows])
        cuts = (ladder[places - 1] + ladder[places]) / 2
        # A stricter level passes over cuts that look good by the luck of a few rows.
        promise = sum(_bounds(fitting, values, cuts, delta, risk) for risk in (0.025, 1e-4))
        candidates.append((np.max(promise), name, cuts[np.argmax(promise)]))
    _, name, cut = max(candidates, key=lambda candidate: candidate[0])
    return float(_bounds(scoring, scores[name], np.array([cut]), delta, 0.025)[0])


def _independent(half: Sample, rng: np.random.Generator) -> Sample:
    """One row of each patient or object, and then as many of each stratum on both sides."""
    return half.take(shuffled_ranks(half.units, rng) == 0).draw(len(half), rng)


def _bounds(
    sample: Sample, scores: np.ndarray, cuts: np.ndarray, delta: float, risk: float
) -> np.ndarray:
    members, others = (np.sort(scores[sample.rows[s]]) for s in (sample.positive, ~sample.positive))
    false_positives = len(others) - np.searchsorted(others, cuts)
    false_negatives = np.searchsorted(members, cuts)
    return epsilon_from_errors(false_positives, false_negatives, len(members), delta, risk)
