"""Scaled loss: the loss attack, on logits that are first brought to a standard sharpness."""

from ml_collections import ConfigDict

from jaxdgp.attacks.core.arrays import Array
from jaxdgp.attacks.core.panel import Panel
from jaxdgp.attacks.core.protocol import Evidence, shared_options

NEEDS = ("outputs", "panel")
SCALE_FREE = True
default_config = shared_options()


def fit(config: ConfigDict, practice: Panel | None) -> tuple[()]:
    """The panel's margins have that sharpness already."""
    return ()


def score(config: ConfigDict, evidence: Evidence) -> Array:
    return evidence.panel.attacked(evidence.panel.signals[0])
