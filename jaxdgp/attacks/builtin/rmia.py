"""RMIA: asks whether the model favours the record more than it favours known non-members.

Zarifzadeh et al. (2024).
"""

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.attacks.protocol import Evidence, shared_options
from jaxdgp.attacks.references import rmia_ratio, share_beaten

NEEDS = ("outputs", "references", "online", "population")
default_config = shared_options("rmia_a")


def score(config: ConfigDict, evidence: Evidence) -> np.ndarray:
    given = evidence.margins, evidence.reference_margins, evidence.reference_member
    ratio = rmia_ratio(*given, offline=not evidence.online, a=config.rmia_a)
    # Rows that beat the whole population would all tie at 1. One non-member among them would then
    # leave no cut at a low false-positive rate, so they go on in the order of their ratios.
    beyond = np.maximum(ratio - ratio[evidence.population].max(), 0)
    return share_beaten(ratio, evidence.population) + np.log1p(beyond)
