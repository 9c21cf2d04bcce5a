"""GroupDRO: distributionally robust optimisation, more weight on the sources that do worst.

Sagawa, Koh, Hashimoto and Liang, Distributionally Robust Neural Networks for Group Shifts, 2020.
"""

import jax
import numpy as np
from ml_collections import ConfigDict

from jaxdgp.errors import require_range
from jaxdgp.methods.losses.classification import cross_entropy
from jaxdgp.methods.losses.risks import group_dro_loss
from jaxdgp.methods.phases.phase import Batch, Initial, Loss, Phase, Start, Step
from jaxdgp.methods.phases.shared import OPTIMISER_SPACE, SearchSpace, require_two_sources
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    return ConfigDict({"step_size": 0.01})


def search_space() -> SearchSpace:
    return {**OPTIMISER_SPACE, "method.step_size": ("log_uniform", 0.001, 0.1)}


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    require_two_sources(config, spec)
    require_range("method.step_size", config.step_size, 0)

    def init(start: Start) -> Initial:
        return Initial(state=np.zeros(spec.num_sources, np.float32))

    def loss(step: Step, batch: Batch) -> Loss:
        logits = step.forward(batch.inputs).logits
        value, updated = group_dro_loss(
            cross_entropy(logits, batch.labels, batch.mask, 0),
            step.state[batch.domains],
            batch.mask.any(0),
            step_size=step.numbers["step_size"],
        )
        log_weights = step.state.at[batch.domains].set(updated)
        metrics = {
            "cross_entropy": cross_entropy(logits, batch.labels, batch.mask),
            "largest_weight": jax.nn.softmax(log_weights).max(),
        }
        return Loss(value, metrics=metrics, state=log_weights)

    return (Phase(loss=loss, init=init, numbers={"step_size": config.step_size}),)
