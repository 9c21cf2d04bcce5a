"""Weight averaging, as wrappers that fit around any method's phase.

EMA: Polyak and Juditsky, Acceleration of Stochastic Approximation by Averaging, 1992.
SWAD: Cha et al., SWAD: Domain Generalization by Seeking Flat Minima, 2021.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from jaxdgp.methods.phases.phase import Candidate, Choice, Phase, PyTree, Step

# In validations: how long a low point must stand, and how long a rise must last.
_LOW_PATIENCE, _RISE_PATIENCE = 3, 6
# A loss counts as risen above this multiple of its mean around the low point.
_TOLERANCE = 1.3


def _blend(old: PyTree, new: PyTree, share: Any) -> PyTree:
    """Moves ``old`` by ``share`` of the way to ``new``. A counter has no average."""

    def one(old: Any, new: Any) -> Any:
        is_float = jnp.issubdtype(new.dtype, jnp.floating)
        return (old + share * (new - old)).astype(new.dtype) if is_float else new

    return jax.tree.map(one, old, new)


def with_ema(phase: Phase, decay: float) -> Phase:
    """Validates and keeps an exponential moving average of the weights."""

    def average(old: PyTree, variables: PyTree, step: Step) -> PyTree:
        # The decay starts low, or a short run's average would be mostly its random first weights.
        return _blend(old, variables, 1 - jnp.minimum(decay, (step.index + 1) / (step.index + 10)))

    return dataclasses.replace(phase, average=average)


def with_swad(phase: Phase) -> Phase:
    """Keeps the mean of each step's weights, from the validation loss's first low to its rise."""

    def since_validation(old: PyTree, variables: PyTree, step: Step) -> PyTree:
        return _blend(old, variables, 1 / (step.since_validation + 1))

    def select(candidate: Candidate) -> Choice:
        chances = special.log_softmax(candidate.logits(candidate.latest).astype(np.float64), 1)
        return follow_valley(candidate, -chances[np.arange(len(chances)), candidate.labels].mean())

    return dataclasses.replace(phase, average=since_validation, select=select)


def follow_valley(candidate: Candidate, loss: float) -> Choice:
    """Takes one more validation loss, and the mean weights of the steps that led to it.

    The state is the mean since the low point, its count of steps, and the losses since then.
    """
    state, metrics = candidate.state, {"loss/val": float(loss)}
    if state is None or (len(state["losses"]) < _LOW_PATIENCE and loss < state["losses"][0]):
        state = {"mean": candidate.latest, "count": np.int64(1), "losses": np.array([loss])}
        return Choice(keep=True, variables=state["mean"], state=state, metrics=metrics)
    if _risen_for(state["losses"]) >= _RISE_PATIENCE:
        return Choice(keep=False, variables=candidate.latest, state=state, metrics=metrics)
    count, losses = state["count"] + candidate.new_steps, np.append(state["losses"], loss)
    mean = _blend(state["mean"], candidate.variables, float(candidate.new_steps / count))
    risen = _risen_for(losses)
    # A rise that ends, or that training ends, before it has lasted is part of the valley.
    keep = not risen or (candidate.is_last and risen < _RISE_PATIENCE)
    state = {"mean": mean, "count": count, "losses": losses}
    return Choice(keep=keep, variables=mean, state=state, metrics=metrics)


def _risen_for(losses: np.ndarray) -> int:
    """How many of the latest losses in a row lie above the valley."""
    above = losses[_LOW_PATIENCE:] > _TOLERANCE * losses[:_LOW_PATIENCE].mean()
    return int(np.cumprod(above[::-1]).sum())
