"""Modified entropy: like entropy, but a confident mistake counts against membership.

Song and Mittal (2021), with their threshold for each class.
"""

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.attacks.core.protocol import Cut, Evidence, shared_options
from jaxdgp.attacks.core.rows import summed
from jaxdgp.attacks.core.scores import modified_entropy

ROW_BY_ROW = True
READS_CLASSES = True
default_config = shared_options("threshold")


def score(config: ConfigDict, evidence: Evidence) -> np.ndarray:
    return -summed(modified_entropy, evidence.logits, evidence.labels)


def decide(config: ConfigDict, scores: np.ndarray, cut: Cut) -> np.ndarray:
    return cut(scores, config.threshold, by_class=True)
