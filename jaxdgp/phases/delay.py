"""A penalty that starts late: ``method.penalty_start_step``.

The key counts steps. A value below 1 is a share of the phase, and so follows its length.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.errors import require_range
from jaxdgp.phases.phase import Step

START_STEP, START_EPOCH = "penalty_start_step", "penalty_start_epoch"


def first_step(start: Any, steps: Any) -> Array:
    """The number of steps that are taken without the penalty, in a phase of ``steps``."""
    return jnp.round(jnp.where(start < 1, start * steps, start)).astype(jnp.int32)


def penalty_started(step: Step) -> Array:
    """Whether this step has the penalty. The phase lists `START_STEP` in its ``numbers``."""
    return step.index >= first_step(step.numbers[START_STEP], step.steps)


def penalty_starts(step: Step) -> Array:
    """Whether this step is the first to have it."""
    return step.index == first_step(step.numbers[START_STEP], step.steps)


def start_numbers(config: ConfigDict) -> dict[str, float]:
    """For a method that counts its delay in epochs, unless it is given the step."""
    step = config[START_STEP]
    numbers = {START_STEP: step or 0, START_EPOCH: config[START_EPOCH] if step is None else 0}
    for key, value in numbers.items():
        require_range(f"method.{key}", value, 0)
    return numbers


def past_start(step: Step) -> Array:
    """`penalty_started`, for a phase that has `start_numbers`."""
    return penalty_started(step) & (step.epoch >= step.numbers[START_EPOCH])
