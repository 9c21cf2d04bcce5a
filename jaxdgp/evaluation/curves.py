"""ROC curves, as results store them."""

from jaxdgp.config.attacks import BEST
from jaxdgp.evaluation.leakage import Leakage, trusted
from jaxdgp.evaluation.membership import by_access, judged_on, pick_best
from jaxdgp.results.curves import Curve


def memorisation_curves(leakage: Leakage) -> dict[str, Curve]:
    """On ``iid``: the best attack at 1% false positives, then each that ranks in its own way."""
    if "iid" not in leakage.best:
        return {}
    contrast, scores = leakage.design.contrasts["iid"], leakage.scores["iid"]
    best = pick_best(contrast, by_access(trusted(scores, leakage.biased))[BEST])
    return {
        BEST: contrast.scoring.curve(scores[best["tpr@0.01"]]),
        **{
            attack.name: judged_on(contrast, attack).curve(values)
            for attack, values in trusted(scores, leakage.biased).items()
        },
    }
