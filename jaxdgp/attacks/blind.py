"""Blind: sees the covariates and never the model. Above chance, the sides differ by themselves.

Das, Zhang and Tramer (2024).
"""

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.attacks.core.protocol import Evidence, shared_options
from jaxdgp.attacks.core.regression import regress

NEEDS = ("covariates", "fitting_half")
CONTRASTS = ("iid", "all")
default_config = shared_options()


def score(config: ConfigDict, evidence: Evidence) -> np.ndarray:
    member, known = evidence.known_members, evidence.known_members | evidence.known_others
    return regress(evidence.covariates, evidence.classes, member.astype(float), known)
