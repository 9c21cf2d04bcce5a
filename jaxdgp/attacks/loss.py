"""Loss: guesses "member" when the model is sure of the right answer."""

import numpy as np
from ml_collections import ConfigDict
from scipy import special

from jaxdgp.attacks.core.protocol import Cut, Evidence, shared_options

ROW_BY_ROW = True
default_config = shared_options("threshold")


def score(config: ConfigDict, evidence: Evidence) -> np.ndarray:
    return evidence.margins


def decide(config: ConfigDict, scores: np.ndarray, cut: Cut) -> np.ndarray:
    if config.threshold == "best":
        return cut(scores)
    # The other rules divide or average the loss itself, so its rank will not do.
    return cut(special.log_expit(scores), config.threshold)
