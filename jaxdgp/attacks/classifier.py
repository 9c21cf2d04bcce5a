"""Classifier: a small network that learns from known examples how members' outputs look."""

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.attacks.core.protocol import Cut, Evidence, shared_options

NEEDS = ("outputs", "learner")
default_config = shared_options()


def score(config: ConfigDict, evidence: Evidence) -> np.ndarray:
    return evidence.learnt


def decide(config: ConfigDict, scores: np.ndarray, cut: Cut) -> np.ndarray:
    return scores > 0
