"""The phase that Random-Match and Perfect-Match share: they differ only in their table."""

from collections.abc import Callable

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.errors import require_choice, require_range
from jaxdgp.methods.losses.classification import cross_entropy
from jaxdgp.methods.losses.matches import match_penalty
from jaxdgp.methods.phases.pairing import matched_rows
from jaxdgp.methods.phases.phase import Batch, Loss, Pairing, Phase, Step
from jaxdgp.methods.phases.shared import OPTIMISER_SPACE, SearchSpace, require_two_sources
from jaxdgp.types import DataSpec

MATCH_DEFAULTS = {"penalty_weight": 0.1, "layer": "logits"}
MATCH_SPACE: SearchSpace = {**OPTIMISER_SPACE, "method.penalty_weight": ("log_uniform", 0.01, 10.0)}


def check_match_options(config: ConfigDict, spec: DataSpec) -> None:
    require_two_sources(config, spec)
    require_range("method.penalty_weight", config.penalty_weight, 0)
    require_choice("method.layer", config.layer, ("logits", "features"))


def match_phase(config: ConfigDict, refresh: Callable[[Pairing], np.ndarray | None]) -> Phase:
    """Cross-entropy plus the match penalty, whose weight rises linearly over training."""

    def loss(step: Step, batch: Batch) -> Loss:
        outputs = step.forward(batch.inputs)
        risk = cross_entropy(outputs.logits, batch.labels, batch.mask)
        penalty = match_penalty(getattr(outputs, config.layer), batch.mask)
        value = risk + step.numbers["penalty_weight"] * step.progress * penalty
        return Loss(value, metrics={"cross_entropy": risk, "penalty": penalty})

    numbers = {"penalty_weight": config.penalty_weight}
    return Phase(loss=loss, numbers=numbers, refresh=refresh, sampler=matched_rows)
