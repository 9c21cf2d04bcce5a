"""IRM: invariant risk minimisation, one classifier that is optimal in every domain at once.

Arjovsky, Bottou, Gulrajani and Lopez-Paz, Invariant Risk Minimization, 2019.
"""

import functools

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxdgp.errors import InputError, require_range
from jaxdgp.methods.losses.classification import cross_entropy
from jaxdgp.methods.losses.irm import irm_penalty
from jaxdgp.methods.phases.delay import USUAL_START_EPOCH, delayed, penalty_started
from jaxdgp.methods.phases.phase import Batch, Loss, Phase, Step
from jaxdgp.methods.phases.shared import OPTIMISER_SPACE, SearchSpace
from jaxdgp.types import Dataset, DataSpec


def default_config() -> ConfigDict:
    return ConfigDict(
        {
            "penalty_weight": 1.0,
            "penalty_start_epoch": USUAL_START_EPOCH,
            # In place of the epoch: a step, or below 1 a share of the run.
            "penalty_start_step": placeholder(float),
            # The penalty's weight before its start.
            "early_penalty_weight": 0.0,
            "split_batch": False,
            # Of the sum of squared parameters. Unlike weight decay, it shrinks with the risk.
            "l2_weight": 0.0,
        }
    )


def search_space() -> SearchSpace:
    return {**OPTIMISER_SPACE, "method.penalty_weight": ("log_uniform", 0.01, 100.0)}


def check(config: ConfigDict, dataset: Dataset) -> None:
    if config.method.split_batch and config.train.batch_size < 2:
        raise InputError("method.split_batch needs a train.batch_size of at least 2.")


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    keys = ("penalty_weight", "early_penalty_weight")
    numbers = {key: config[key] for key in keys}
    require_range("method.l2_weight", config.l2_weight, 0)
    for key, value in numbers.items():
        require_range(f"method.{key}", value, 0)
    penalties = jax.vmap(functools.partial(irm_penalty, split_batch=config.split_batch), 1)

    def loss(step: Step, batch: Batch) -> Loss:
        logits = step.forward(batch.inputs).logits
        risk = cross_entropy(logits, batch.labels, batch.mask)
        penalty = jnp.mean(penalties(logits, batch.labels, batch.mask))
        started = penalty_started(step)
        early = step.numbers["early_penalty_weight"]
        weight = jnp.where(started, step.numbers["penalty_weight"], early)
        l2 = config.l2_weight and optax.tree.norm(step.model_params, squared=True)
        # Dividing by a large weight keeps the gradient's size within the learning rate's range.
        value = (risk + config.l2_weight * l2 + weight * penalty) / jnp.maximum(weight, 1.0)
        return Loss(value, metrics={"cross_entropy": risk, "penalty": penalty})

    return (delayed(Phase(loss=loss, numbers=numbers), config),)
