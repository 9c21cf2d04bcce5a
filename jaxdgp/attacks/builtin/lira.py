"""LiRA: compares the output with those of models trained with, and without, that very record.

Carlini et al. (2022).
"""

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.attacks.protocol import Evidence, shared_options
from jaxdgp.attacks.references import lira

NEEDS = ("outputs", "references", "online")
default_config = shared_options()


def score(config: ConfigDict, evidence: Evidence) -> np.ndarray | None:
    if not evidence.online:
        return None
    return lira(evidence.margins, evidence.reference_margins, evidence.reference_member)
