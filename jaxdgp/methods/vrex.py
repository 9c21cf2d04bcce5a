"""V-REx: variance risk extrapolation, equal risks in all source domains.

Krueger et al., Out-of-Distribution Generalization via Risk Extrapolation, 2021.
"""

import jax.numpy as jnp
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxdgp.errors import require_range
from jaxdgp.methods.losses.classification import cross_entropy
from jaxdgp.methods.losses.risks import vrex_penalty
from jaxdgp.methods.phases.delay import USUAL_START_EPOCH, delayed, penalty_started
from jaxdgp.methods.phases.phase import Batch, Loss, Phase, Step
from jaxdgp.methods.phases.shared import OPTIMISER_SPACE, SearchSpace, require_two_sources
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    return ConfigDict(
        {
            "penalty_weight": 1.0,
            "penalty_start_epoch": USUAL_START_EPOCH,
            "penalty_start_step": placeholder(float),
        }
    )


def search_space() -> SearchSpace:
    return {**OPTIMISER_SPACE, "method.penalty_weight": ("log_uniform", 0.1, 100.0)}


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    require_two_sources(config, spec)
    require_range("method.penalty_weight", config.penalty_weight, 0)
    numbers = {"penalty_weight": config.penalty_weight}

    def loss(step: Step, batch: Batch) -> Loss:
        logits = step.forward(batch.inputs).logits
        risk = cross_entropy(logits, batch.labels, batch.mask)
        risks = cross_entropy(logits, batch.labels, batch.mask, 0)
        penalty = vrex_penalty(risks, batch.mask.any(0))
        started = penalty_started(step)
        weight = jnp.where(started, step.numbers["penalty_weight"], 0.0)
        # Dividing by a large weight keeps the gradient's size within the learning rate's range.
        value = (risk + weight * penalty) / jnp.maximum(weight, 1.0)
        return Loss(value, metrics={"cross_entropy": risk, "penalty": penalty})

    return (delayed(Phase(loss=loss, numbers=numbers), config),)
