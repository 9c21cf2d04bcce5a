"""Quantile: compares the output with what non-members of the same covariates get.

Bertran et al. (2023), with a Gaussian for each row: its mean and spread give all quantiles at
once, so one score serves every false-positive rate. It needs no reference model.
"""

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.attacks.core.protocol import Evidence, shared_options
from jaxdgp.attacks.core.regression import regress
from jaxdgp.attacks.core.rows import scaled_margins

NEEDS = ("outputs", "covariates", "fitting_half")
CONTRASTS = ("iid", "all")
SCALE_FREE = True
default_config = shared_options()


def score(config: ConfigDict, evidence: Evidence) -> np.ndarray:
    given, known = (evidence.covariates, evidence.classes), evidence.known_others
    margins = scaled_margins(evidence.logits, evidence.labels)
    excess = margins - regress(*given, margins, known)
    spread = regress(*given, np.abs(excess), known)
    # A spread that is predicted near zero by chance would put any row at the top.
    return excess / np.maximum(spread, max(np.abs(excess[known]).mean() / 2, 1e-9))
