"""Label only: guesses "member" when the predicted class is right."""

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.attacks.core.protocol import Cut, Evidence, shared_options

NEEDS = ("top_class",)
AUDITS_ONLY = True
READS_CLASSES = True
default_config = shared_options()


def score(config: ConfigDict, evidence: Evidence) -> np.ndarray:
    return evidence.correct


def decide(config: ConfigDict, scores: np.ndarray, cut: Cut) -> np.ndarray:
    return scores > 0
