"""What a phase starts from: new weights, and whatever its ``init`` or ``fit`` makes of them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxdgp.methods.phases.phase import Initial, Start
from jaxdgp.models.nn.classifier import init_variables
from jaxdgp.training.program import get_update
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.step import State, sown_stages

# What a random stream is for. With the seed, the phase and the epoch, it settles the stream.
WEIGHTS, TABLE, ORDER = range(3)


@functools.lru_cache(maxsize=4096)
def _seeds(seed: int, phase: int) -> list[int]:
    """Of the model's first weights, and of the method's."""
    return np.random.SeedSequence([seed, phase, 0, WEIGHTS, 1]).generate_state(2).tolist()


class Starter(NamedTuple):
    """For one phase of a run. ``previous`` is the model that the phase before kept, or None."""

    setup: RunSetup
    phase: int
    secret: int

    def model(
        self, previous: Any, make: Callable[[Start], Initial] | None
    ) -> tuple[dict[str, Any], Initial]:
        """A new model's variables, as ``make`` leaves them."""
        setup = self.setup
        own, *siblings = (_seeds(each, self.phase)[0] for each in (setup.seed, *setup.siblings))
        variables = init_variables(setup.model, setup.model_config, setup.spec, own, (*siblings,))
        initial = make(self.offer(variables, previous)) if make else Initial()
        if initial.model_params is not None:
            variables["params"] = initial.model_params
        return jax.tree.map(np.asarray, variables), initial

    def state(self, previous: Any) -> tuple[State, Initial]:
        """That of the first step."""
        setup, phase = self.setup, self.setup.phases[self.phase]
        variables, initial = self.model(previous, phase.init)
        average = dict(variables) if phase.average else None
        params = {"model": variables.pop("params"), "method": initial.params}
        memory = get_update(setup, self.phase).start(params, setup.numbers(self.phase))
        state = State(np.int32(0), params, variables, memory, initial.state, average)
        return jax.tree.map(np.asarray, state), initial

    def offer(self, variables: Any, previous: Any) -> Start:
        """What a method's own functions are given."""
        setup, columns = self.setup, self.setup.original.columns

        def stage_widths() -> tuple[int, ...]:
            example = np.zeros((1, *setup.spec.input_shape), np.float32)
            apply = functools.partial(setup.model.apply, train=False, mutable="intermediates")
            shapes = sown_stages(*jax.eval_shape(apply, variables, example))
            return tuple(each.shape[-1] for each in shapes)

        return Start(
            model_params=variables["params"],
            previous_params=previous and previous["params"],
            key=jax.random.key(np.uint32(_seeds(setup.seed, self.phase)[1])),
            secret=self.secret,
            sources=setup.sources,
            inputs=lambda: setup.dataset.take(setup.rows),
            encoding=setup.dataset.encoding,
            columns=columns.take(setup.rows) if columns and setup.encodes else None,
            steps=setup.lengths[self.phase].steps,
            rows=setup.lengths[self.phase].rows,
            stage_widths=stage_widths,
        )
