"""A penalty that starts late: ``method.penalty_start_step``.

The key counts steps. A value below 1 is a share of the phase, and so follows its length.
"""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.errors import require_range
from jaxdgp.phases.phase import Phase, Step

START_STEP, START_EPOCH = "penalty_start_step", "penalty_start_epoch"


def first_step(start: Any, steps: Any) -> Array:
    """The number of steps that are taken without the penalty, in a phase of ``steps``."""
    return jnp.round(jnp.where(start < 1, start * steps, start)).astype(jnp.int32)


def penalty_started(step: Step) -> Array:
    """Whether this step has the penalty. The phase has its start among its ``numbers``."""
    if START_EPOCH in step.numbers:
        return step.epoch >= step.numbers[START_EPOCH]
    return step.index >= first_step(step.numbers[START_STEP], step.steps)


def penalty_starts(step: Step) -> Array:
    """Whether this step is the first to have it."""
    return step.index == first_step(step.numbers[START_STEP], step.steps)


def delayed(phase: Phase, config: ConfigDict) -> Phase:
    """For a method whose penalty waits for an epoch, unless its config names a step.

    At a step the optimiser also starts afresh, as in DomainBed, which counts steps.
    """
    key = START_EPOCH if config[START_STEP] is None else START_STEP
    require_range(f"method.{key}", config[key], 0)
    restart = penalty_starts if key == START_STEP else None
    return dataclasses.replace(phase, numbers={**phase.numbers, key: config[key]}, restart=restart)
