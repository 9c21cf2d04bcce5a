"""ROC curves, as results store them."""

from jaxdgp.config.attacks import BEST
from jaxdgp.evaluation.membership import judged_on
from jaxdgp.evaluation.privacy import Privacy, trusted
from jaxdgp.results.curves import Curve


def memorisation_curves(privacy: Privacy) -> dict[str, Curve]:
    """On ``iid``: the best attack at 1% false positives, then each that ranks in its own way."""
    if "iid" not in privacy.best:
        return {}
    contrast, scores = privacy.design.contrasts["iid"], privacy.scores["iid"]
    return {
        BEST: contrast.scoring.curve(scores[privacy.best["iid"]["tpr@0.01"]]),
        **{
            attack.name: judged_on(contrast, attack).curve(values)
            for attack, values in trusted(scores, privacy.biased).items()
        },
    }
