"""Weights: the fitted attack, by an attacker who holds the model and solves its last layer.

`jaxdgp.attacks.core.head` gives the signals that it has beside the outputs and any views.
"""

from jaxdgp.attacks.fitted import NEEDS, SCALE_FREE, default_config, fit, score

__all__ = ["NEEDS", "SCALE_FREE", "default_config", "fit", "score"]
ACCESS = "weights"
CONTRASTS = ("iid", "all", "canary")
