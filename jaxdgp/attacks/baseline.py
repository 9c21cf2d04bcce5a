"""Baseline: sees the label and never the model. Above chance, the sides differ in class mix."""

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.attacks.core.protocol import Cut, Evidence, shared_options

NEEDS = ("fitting_half",)
CONTRASTS = ("all",)
default_config = shared_options()


def score(config: ConfigDict, evidence: Evidence) -> np.ndarray:
    classes = evidence.classes
    members, others = (
        np.bincount(classes[side], minlength=classes.max() + 1) / side.sum()
        for side in (evidence.known_members, evidence.known_others)
    )
    return ((members - others) / np.maximum(members + others, 1e-12))[classes]


def decide(config: ConfigDict, scores: np.ndarray, cut: Cut) -> np.ndarray:
    return scores > 0
