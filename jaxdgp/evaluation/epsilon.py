"""An empirical lower bound on epsilon, from an attack's two error rates."""

from collections.abc import Sequence

import numpy as np

from jaxdgp.attacks.core.bounds import epsilon_from_errors
from jaxdgp.evaluation.columns import shuffled_ranks
from jaxdgp.evaluation.contrasts import Contrast, Sample
from jaxdgp.seeding import generator

_CUTS_PER_TAIL = 40


def epsilon_lower_bound(
    contrast: Contrast, scores: Sequence[np.ndarray], delta: float, seed: int
) -> float:
    """Picks the attack and its cut on the fitting half, and counts errors on the scoring half."""
    rng = generator(seed, "epsilon")
    fitting, scoring = (_independent(half, rng) for half in (contrast.fitting, contrast.scoring))
    if not (len(fitting) and len(scoring)):
        return 0.0
    tail = np.geomspace(1, len(fitting) // 2, _CUTS_PER_TAIL).astype(int)
    places = np.unique(np.concatenate([tail, len(fitting) - tail]))
    candidates = []
    for values in scores:
        ladder = np.sort(values[fitting.rows])
        cuts = (ladder[places - 1] + ladder[places]) / 2
        # A stricter level passes over cuts that look good by the luck of a few rows.
        promise = sum(_bounds(fitting, values, cuts, delta, risk) for risk in (0.025, 1e-4))
        candidates.append((np.max(promise), values, cuts[np.argmax(promise)]))
    _, values, cut = max(candidates, key=lambda candidate: candidate[0])
    return float(_bounds(scoring, values, np.array([cut]), delta, 0.025)[0])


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
