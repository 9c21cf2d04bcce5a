"""Bounded loss: says "member" with the probability that the model gives the right answer.

Yeom et al. (2018). It ranks rows as the loss does, and differs only in how it decides.
"""

import numpy as np
from ml_collections import ConfigDict
from scipy import special

from jaxdgp.attacks.core.protocol import Cut, Evidence, shared_options

ROW_BY_ROW = True
RANKS_AS = "loss"
READS_CLASSES = True
default_config = shared_options()


def score(config: ConfigDict, evidence: Evidence) -> np.ndarray:
    return evidence.margins


def decide(config: ConfigDict, scores: np.ndarray, cut: Cut) -> np.ndarray:
    return special.expit(scores)
