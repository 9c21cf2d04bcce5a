"""The training step of every method: a pure function of one run's state and one batch."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxdgp.data.transforms.images import prepare
from jaxdgp.methods.phases.phase import Batch, Loss, Phase, Step
from jaxdgp.models.nn.classifier import Outputs
from jaxdgp.training.optimisers import Numbers, learning_rate, make_optimiser, period
from jaxdgp.types import ImageFormat


class State(NamedTuple):
    """All that a step changes.

    Attributes:
      index: the steps taken in this phase.
      params: the trained parameters of the ``model`` and of the ``method``.
      statistics: the model's other variables, such as batch statistics.
      average: of the model's variables, if the phase keeps one.
    """

    index: Any
    params: dict[str, Any]
    statistics: dict[str, Any]
    optimiser: Any
    method: Any
    average: Any = None

    def variables(self) -> dict[str, Any]:
        """The model, as Flax takes it."""
        return {"params": self.params["model"], **self.statistics}


def sown_stages(outputs: Outputs, changed: Any) -> tuple[Array, ...]:
    """The feature maps that a backbone sowed during a pass, or else its features."""
    return changed.get("intermediates", {}).get("backbone", {}).get("stages", (outputs.features,))


@dataclasses.dataclass(frozen=True, eq=False)
class Update:
    """``update(state, batch, numbers) -> (state, metrics)`` for one phase of one model."""

    model: nn.Module
    image: ImageFormat | None
    phase: Phase
    phase_index: int
    optimiser_name: str
    schedule: str

    def _trained(self, params: dict[str, Any]) -> Any:
        """Whether each of ``params`` is trained."""
        trains = self.phase.trains or (lambda path: True)

        def one(path: Any, _: Array) -> bool:
            owner, *names = (jax.tree_util.keystr((key,), simple=True) for key in path)
            return owner == "method" or bool(trains(tuple(names)))

        return jax.tree.map_with_path(one, params)

    def optimiser(self, rate: Array, numbers: Numbers) -> optax.GradientTransformation:
        own = self.phase.optimizer
        optimiser = own(rate) if own else make_optimiser(self.optimiser_name, rate, numbers)
        if self.phase.trains is None:
            return optimiser
        # The rest get their gradient as their update, and that is zero.
        return optax.masked(optimiser, self._trained)

    def start(self, params: dict[str, Any], numbers: Mapping[str, Any]) -> Any:
        """The optimiser's state before the first step. Our own optimisers start from zeros."""
        if self.phase.optimizer:
            return self._start(params, numbers)
        shapes = self._start.eval_shape(self, params, numbers)
        return jax.tree.map(lambda each: np.zeros(each.shape, each.dtype), shapes)

    @functools.partial(jax.jit, static_argnums=0)
    def _start(self, params: dict[str, Any], numbers: Numbers) -> Any:
        rate = learning_rate(self.schedule, jnp.int32(0), numbers)
        return self.optimiser(rate, numbers).init(params)

    def __call__(
        self, state: State, batch: Batch, numbers: Numbers
    ) -> tuple[State, dict[str, Array]]:
        phase, trained = self.phase, self._trained(state.params)
        batch = dataclasses.replace(batch, inputs=prepare(batch.inputs, self.image))

        def objective(
            params: dict[str, Any], batch: Batch, key: Array | None = None
        ) -> tuple[Array, Any]:
            assert phase.loss is not None
            params = jax.tree.map(
                lambda on, each: each if on else jax.lax.stop_gradient(each), trained, params
            )
            step, statistics = self._context(state, params, numbers, key)
            loss = phase.loss(step, batch)
            if not isinstance(loss, Loss):
                loss = Loss(loss)
            method_state = state.method if loss.state is None else loss.state
            return loss.value, (dict(loss.metrics), statistics(), method_state)

        step, _ = self._context(state, state.params, numbers)
        if phase.gradient is None:
            result = jax.value_and_grad(objective, has_aux=True)(state.params, batch)
        else:
            result = phase.gradient(objective, state.params, batch, step)
        (value, (metrics, statistics, method_state)), gradients = result
        # A phase's own gradient may have put noise on the parameters that stay.
        gradients = jax.tree.map(
            lambda on, each: each if on else jnp.zeros_like(each), trained, gradients
        )
        params, memory = self._descend(state, gradients, step, numbers)
        new = State(state.index + 1, params, state.statistics | statistics, memory, method_state)
        if phase.average is not None:
            new = new._replace(average=phase.average(state.average, new.variables(), step))
        return new, {**metrics, "loss": value}

    def _descend(
        self, state: State, gradients: Any, step: Step, numbers: Numbers
    ) -> tuple[Any, Any]:
        """The new parameters, and the optimiser's new state."""
        rate = learning_rate(self.schedule, state.index, numbers)
        if self.phase.rate_factor is not None:
            rate *= self.phase.rate_factor(step)
        optimiser, memory = self.optimiser(rate, numbers), state.optimiser
        restarts = [state.index % period(numbers) == 0] if self.schedule == "halve" else []
        restarts += [self.phase.restart(step)] if self.phase.restart else []
        for restart in restarts:
            memory = optax.tree.where(restart, optimiser.init(state.params), memory)
        updates, memory = optimiser.update(gradients, memory, state.params)
        return optax.apply_updates(state.params, updates), memory

    def _context(
        self, state: State, own: dict[str, Any], numbers: Numbers, key: Array | None = None
    ) -> tuple[Step, Callable[[], dict[str, Any]]]:
        """What the loss sees, and a function for the batch statistics after it has run."""
        loop, statistics = numbers["loop"], state.statistics
        if key is None:
            key = jax.random.fold_in(jax.random.key(loop["seed"]), self.phase_index)
            key = jax.random.fold_in(key, state.index)
        method_key, dropout_key = jax.random.split(key)

        def stages(inputs: Array, params: Any = None, train: bool = True) -> tuple[Outputs, Any]:
            nonlocal statistics
            outputs, changed = self.model.apply(
                {"params": own["model"] if params is None else params, **statistics},
                inputs.reshape(-1, *inputs.shape[2:]),
                train,
                mutable=["batch_stats", "intermediates"],
                rngs={"dropout": dropout_key},
            )
            if params is None and train:
                statistics = {name: changed.get(name, old) for name, old in statistics.items()}
            both = outputs, sown_stages(outputs, changed)
            return jax.tree.map(lambda each: each.reshape(*inputs.shape[:2], *each.shape[1:]), both)

        step = Step(
            forward=lambda *given, **named: stages(*given, **named)[0],
            stages=stages,
            model_params=own["model"],
            params=own["method"],
            state=state.method,
            numbers=numbers["method"],
            key=method_key,
            index=state.index,
            epoch=state.index // loop["per_epoch"],
            progress=(state.index + 1).astype(jnp.float32) / loop["steps"],
            steps=loop["steps"],
            since_validation=state.index % loop["period"],
        )
        return step, lambda: statistics
