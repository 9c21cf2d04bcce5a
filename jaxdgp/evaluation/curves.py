"""ROC curves, as results store them."""

import numpy as np

from jaxdgp.config.attacks import BEST
from jaxdgp.evaluation.contrasts import Sample
from jaxdgp.evaluation.membership import judged_on
from jaxdgp.evaluation.privacy import Privacy, trusted
from jaxdgp.results.curves import RATES, Curve


def curve_of(sample: Sample, scores: np.ndarray) -> Curve:
    roc = sample.ranking(scores).roc
    return Curve(np.interp(RATES, roc.fpr, roc.tpr), sample.sizes[1])


def memorisation_curves(privacy: Privacy) -> dict[str, Curve]:
    """On ``iid``: the best attack at 1% false positives, then each that ranks in its own way."""
    if "iid" not in privacy.best:
        return {}
    contrast, scores = privacy.design.contrasts["iid"], privacy.scores["iid"]
    return {
        BEST: curve_of(contrast.scoring, scores[privacy.best["iid"]["tpr@0.01"]]),
        **{
            attack.name: curve_of(judged_on(contrast, attack), values)
            for attack, values in trusted(scores, privacy.biased).items()
        },
    }
