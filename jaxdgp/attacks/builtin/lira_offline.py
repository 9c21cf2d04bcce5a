"""LiRA, offline: compares the output with those of models trained without the record."""

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.attacks.protocol import Evidence, shared_options
from jaxdgp.attacks.references import lira_offline

NEEDS = ("outputs", "references")
default_config = shared_options()


def score(config: ConfigDict, evidence: Evidence) -> np.ndarray:
    return lira_offline(evidence.margins, evidence.reference_margins, evidence.reference_member)
