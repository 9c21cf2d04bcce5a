"""Fishr: equal variances of the head's gradients in all source domains.

Rame, Dancette and Cord, Fishr: Invariant Gradient Variances for Out-of-Distribution
Generalization, 2022.
"""

import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from jaxdgp.errors import InputError, require_range
from jaxdgp.methods.losses.classification import cross_entropy
from jaxdgp.methods.losses.fishr import fishr_penalty, head_gradient_variances
from jaxdgp.methods.phases.delay import penalty_started, penalty_starts
from jaxdgp.methods.phases.phase import Batch, Initial, Loss, Phase, Start, Step
from jaxdgp.methods.phases.shared import (
    OPTIMISER_SPACE,
    SearchSpace,
    require_two_domains_a_step,
    require_two_sources,
)
from jaxdgp.types import Dataset, DataSpec


def default_config() -> ConfigDict:
    # DomainBed's step 1,500 of 5,000.
    return ConfigDict({"penalty_weight": 1000.0, "penalty_start_step": 0.3, "decay": 0.95})


def search_space() -> SearchSpace:
    return {
        **OPTIMISER_SPACE,
        "method.penalty_weight": ("log_uniform", 10.0, 1e4),
        "method.penalty_start_step": ("uniform", 0.0, 0.9),
        "method.decay": ("uniform", 0.9, 0.99),
    }


def check(config: ConfigDict, dataset: Dataset) -> None:
    require_two_domains_a_step(config)
    if config.train.batch_size < 2:
        raise InputError("fishr needs a train.batch_size of at least 2 for its variances.")


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    require_two_sources(config, spec)
    require_range("method.penalty_weight", config.penalty_weight, 0)
    require_range("method.penalty_start_step", config.penalty_start_step, 0)
    require_range("method.decay", config.decay, 0, 0.9999)

    def init(start: Start) -> Initial:
        width, classes = start.model_params["head"]["kernel"].shape
        return Initial(state=np.zeros((spec.num_sources, width + 1, classes), np.float32))

    def loss(step: Step, batch: Batch) -> Loss:
        features, logits = step.forward(batch.inputs)
        risk = cross_entropy(logits, batch.labels, batch.mask)
        penalty, averages = fishr_penalty(
            head_gradient_variances(features, logits, batch.labels, batch.mask),
            step.state[batch.domains],
            batch.mask.sum(0) > 1,
            step.numbers["decay"],
        )
        weight = jnp.where(penalty_started(step), step.numbers["penalty_weight"], 0.0)
        return Loss(
            risk + weight * penalty,
            metrics={"cross_entropy": risk, "penalty": penalty},
            state=step.state.at[batch.domains].set(averages),
        )

    numbers = {key: config[key] for key in default_config()}
    # Adam's estimates of the gradient's size do not survive the penalty's arrival.
    return (Phase(loss=loss, init=init, numbers=numbers, restart=penalty_starts),)
