"""A penalty that starts late: ``method.penalty_start_step``.

The key counts steps. A value below 1 is a share of the phase, and so follows its length. Until
the penalty starts the model is ERM's, so no earlier one is kept.
"""

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.errors import InputError, require_range
from jaxdgp.methods.phases.phase import Phase, Step

START_STEP, START_EPOCH = "penalty_start_step", "penalty_start_epoch"
# The paper's, of 25 epochs. A run that is too short for it waits for the same share of its own.
USUAL_START_EPOCH, _USUAL_EPOCHS = 5, 25


def first_step(start: Any, steps: Any) -> Array:
    """The number of steps that are taken without the penalty, in a phase of ``steps``."""
    return jnp.round(jnp.where(start < 1, start * steps, start)).astype(jnp.int32)


def steps_before_penalty(phase: Phase, steps: int, steps_per_epoch: int) -> int:
    """0 for a phase that has no delay, or only a lighter penalty at first."""
    if phase.numbers.get("early_penalty_weight"):
        return 0
    if START_EPOCH in phase.numbers:
        return math.ceil(phase.numbers[START_EPOCH]) * steps_per_epoch
    start = phase.numbers.get(START_STEP)
    return int(first_step(start, steps)) if start else 0


def within(phase: Phase, steps: int, steps_per_epoch: int) -> Phase:
    """The phase, with a penalty that starts before its end."""
    if steps_before_penalty(phase, steps, steps_per_epoch) < steps:
        return phase
    if phase.numbers.get(START_EPOCH) == USUAL_START_EPOCH:
        epoch = steps // steps_per_epoch * USUAL_START_EPOCH // _USUAL_EPOCHS
        return dataclasses.replace(phase, numbers={**phase.numbers, START_EPOCH: epoch})
    key = START_EPOCH if START_EPOCH in phase.numbers else START_STEP
    raise InputError(
        f"method.{key} is {phase.numbers[key]:g}, and training ends after {steps} steps, so the "
        "penalty would never start and the model would be ERM's. Lower it, give "
        f"method.{START_STEP} a share such as 0.3, or train for longer."
    )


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
