"""Optimisers and schedules from the ``optim`` keys. Their numbers may be traced."""

from collections.abc import Mapping

import jax.numpy as jnp
import optax
from jax import Array

Numbers = Mapping[str, Mapping[str, Array]]


def learning_rate(schedule: str, index: Array, numbers: Numbers) -> Array:
    """The rate of the step that follows ``index`` others."""
    optim, steps = numbers["optim"], numbers["loop"]["steps"]
    warmup = optim["warmup_steps"]
    rate = optim["learning_rate"] * jnp.minimum(1.0, (index + 1) / jnp.maximum(warmup, 1.0))
    if schedule == "cosine":
        done = jnp.maximum(index - warmup, 0.0) / jnp.maximum(steps - warmup, 1.0)
        return rate * 0.5 * (1 + jnp.cos(jnp.pi * done))
    if schedule == "halve":
        return rate * 0.5 ** (index // period(numbers))
    return rate


def period(numbers: Numbers) -> Array:
    """The steps between two halvings of the rate, at each of which the optimiser starts afresh."""
    return numbers["optim"]["period_epochs"].astype(jnp.int32) * numbers["loop"]["per_epoch"]


def make_optimiser(name: str, rate: Array, numbers: Numbers) -> optax.GradientTransformation:
    """PyTorch's SGD with Nesterov momentum, Adam or AdamW. Adam's beta 1 is ``optim.momentum``."""
    momentum, decay = numbers["optim"]["momentum"], numbers["optim"]["weight_decay"]
    if name == "adamw":
        return optax.adamw(rate, b1=momentum, weight_decay=decay)
    if name == "adam":
        return optax.chain(optax.add_decayed_weights(decay), optax.adam(rate, b1=momentum))
    return optax.chain(optax.add_decayed_weights(decay), optax.sgd(rate, momentum, nesterov=True))
