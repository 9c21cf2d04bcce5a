"""Scaled loss: the loss attack, on logits that are first brought to a standard sharpness."""

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.attacks.core.protocol import Evidence, shared_options
from jaxdgp.attacks.core.rows import scaled_margins

# Elsewhere `best` always has references, whose attacks are free of the scale too.
AUDITS_ONLY = SCALE_FREE = True
default_config = shared_options()


def score(config: ConfigDict, evidence: Evidence) -> np.ndarray:
    return scaled_margins(evidence.logits, evidence.labels)
