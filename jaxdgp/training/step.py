"""The training step of every method: a pure function of one run's state and one batch."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxdgp.nn.classifier import Outputs
from jaxdgp.phases.phase import Batch, Loss, Phase, Step
from jaxdgp.training.optimisers import Numbers, learning_rate, make_optimiser, period
from jaxdgp.transforms.images import prepare
from jaxdgp.types import ImageFormat


class State(NamedTuple):
    """All that a step changes.

    Attributes:
      index: the steps taken in this phase.
      params: the trained parameters of the ``model`` and of the ``method``.
      statistics: the model's other variables, such as batch statistics.
    """

    index: Any
    params: dict[str, Any]
    statistics: dict[str, Any]
    optimiser: Any
    method: Any

    def variables(self) -> dict[str, Any]:
        """The model, as Flax takes it."""
        return {"params": self.params["model"], **self.statistics}


@dataclasses.dataclass(frozen=True, eq=False)
class Update:
    """``update(state, batch, numbers) -> (state, metrics)`` for one phase of one model."""

    model: nn.Module
    image: ImageFormat | None
    phase: Phase
    phase_index: int
    optimiser_name: str
    schedule: str

    def optimiser(self, index: Array, numbers: Numbers) -> optax.GradientTransformation:
        rate = learning_rate(self.schedule, index, numbers)
        if self.phase.optimizer is not None:
            return self.phase.optimizer(rate)
        return make_optimiser(self.optimiser_name, rate, numbers)

    @functools.partial(jax.jit, static_argnums=0)
    def start(self, params: dict[str, Any], numbers: Numbers) -> Any:
        """The optimiser's state before the first step."""
        return self.optimiser(jnp.int32(0), numbers).init(params)

    def __call__(
        self, state: State, batch: Batch, numbers: Numbers
    ) -> tuple[State, dict[str, Array]]:
        batch = dataclasses.replace(batch, inputs=prepare(batch.inputs, self.image))

        def objective(params: dict[str, Any], batch: Batch) -> tuple[Array, Any]:
            step, statistics = self._context(state, params, numbers)
            loss = self.phase.loss(step, batch)
            if not isinstance(loss, Loss):
                loss = Loss(loss)
            method_state = state.method if loss.state is None else loss.state
            return loss.value, (dict(loss.metrics), statistics(), method_state)

        if self.phase.gradient is None:
            result = jax.value_and_grad(objective, has_aux=True)(state.params, batch)
        else:
            step, _ = self._context(state, state.params, numbers)
            result = self.phase.gradient(objective, state.params, batch, step)
        (value, (metrics, statistics, method_state)), gradients = result

        optimiser, memory = self.optimiser(state.index, numbers), state.optimiser
        if self.schedule == "halve":
            restart = state.index % period(numbers) == 0
            memory = optax.tree.where(restart, optimiser.init(state.params), memory)
        updates, memory = optimiser.update(gradients, memory, state.params)
        params = optax.apply_updates(state.params, updates)
        new = State(state.index + 1, params, statistics, memory, method_state)
        return new, {**metrics, "loss": value}

    def _context(
        self, state: State, params: dict[str, Any], numbers: Numbers
    ) -> tuple[Step, Callable[[], dict[str, Any]]]:
        """What the loss sees, and a function for the batch statistics after it has run."""
        loop, statistics = numbers["loop"], state.statistics
        key = jax.random.fold_in(jax.random.key(loop["seed"]), self.phase_index)
        method_key, dropout_key = jax.random.split(jax.random.fold_in(key, state.index))

        def forward(inputs: Array) -> Outputs:
            nonlocal statistics
            leading = inputs.shape[:2]
            outputs, changed = self.model.apply(
                {"params": params["model"], **statistics},
                inputs.reshape(-1, *inputs.shape[2:]),
                True,
                mutable=["batch_stats"],
                rngs={"dropout": dropout_key},
            )
            statistics = {name: changed.get(name, old) for name, old in statistics.items()}
            return jax.tree.map(lambda array: array.reshape(*leading, -1), outputs)

        step = Step(
            forward=forward,
            model_params=params["model"],
            params=params["method"],
            state=state.method,
            numbers=numbers["method"],
            key=method_key,
            index=state.index,
            epoch=state.index // loop["per_epoch"],
            progress=(state.index + 1).astype(jnp.float32) / loop["steps"],
        )
        return step, lambda: statistics
