"""Entropy: guesses "member" when the model is sure of any answer."""

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.attacks.core.protocol import Cut, Evidence, shared_options
from jaxdgp.attacks.core.rows import summed
from jaxdgp.attacks.core.scores import entropy

ROW_BY_ROW = True
READS_CLASSES = True
default_config = shared_options("threshold")


def score(config: ConfigDict, evidence: Evidence) -> np.ndarray:
    return -summed(lambda logits, _: entropy(logits), evidence.logits, evidence.labels)


def decide(config: ConfigDict, scores: np.ndarray, cut: Cut) -> np.ndarray:
    return cut(scores, config.threshold)
