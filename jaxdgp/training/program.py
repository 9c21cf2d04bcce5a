"""Compiles the step: many steps a dispatch, many runs at once, rows over devices."""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh

from jaxdgp import registry
from jaxdgp.methods.phases.phase import Batch
from jaxdgp.models.nn import ops
from jaxdgp.models.nn.classifier import loops_well
from jaxdgp.training.optimisers import Numbers
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.runtime.mesh import ROWS, RUNS, sharding
from jaxdgp.training.step import State, Update

Metrics = dict[str, Array]
_MOST_STEPS = 512
_PATHS = {"native": "accelerator", "products": "cpu"}
_UPDATES: dict[Any, Update] = {}
_MERGED: dict[Update, Update] = {}
_BY_PROGRAM: dict[bytes, Update] = {}


class Program:
    """One phase's step for ``width`` runs on a mesh.

    ``run(state, store, steps, count, numbers) -> (state, metrics)`` takes the first ``count`` of
    ``steps``, a `Batch` whose arrays lead with ``[runs, steps]``, and donates the state. Because
    ``count`` is an array, a short last stretch compiles nothing. ``steps.inputs`` are indices into
    ``store``, the resident inputs, or the inputs themselves when ``store`` is None. Metrics are
    ``[runs, steps]``. ``convolutions`` is the key of the ``parallel`` section.
    """

    def __init__(self, update: Update, mesh: Mesh, width: int, convolutions: str) -> None:
        self.update, self.mesh, self.width = update, mesh, width
        self._path = _PATHS.get(convolutions)
        by_run = sharding(mesh, RUNS)
        self.run = jax.jit(
            self._run,
            donate_argnums=0,
            out_shardings=(by_run, sharding(mesh)),
            compiler_options=ops.compiler_options(),
        )

    def _run(
        self, state: State, store: Array | None, steps: Batch, count: Array, numbers: Numbers
    ) -> tuple[State, Metrics]:
        def one_run(state: State, steps: Batch, numbers: Numbers) -> tuple[State, Any]:
            stretch = Stretch(self.update, store, steps, numbers)
            return stretch.take(state, stretch.blank_metrics(state), 0, count)

        return self.for_each_run(one_run, state, steps, numbers)

    def for_each_run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Traces a function of one run, for arguments and results that lead with the runs."""
        with ops.force_path(self._path or ops.path()):
            if self.width > 1:
                return jax.vmap(function)(*arguments)
            # A batch of one run would turn every matrix product into a slower, batched one.
            alone = jax.tree.map(lambda array: array[0], arguments)
            return jax.tree.map(lambda array: array[None], function(*alone))

    def step_shardings(self) -> Batch:
        """Where each array of ``steps`` belongs."""
        rows: Any = sharding(self.mesh, RUNS, None, ROWS)
        slots: Any = sharding(self.mesh, RUNS)
        return Batch(inputs=rows, labels=rows, mask=rows, domains=slots, rows=rows)


class Stretch:
    """One run's ``steps``, inside a program that is being traced."""

    def __init__(self, update: Update, store: Array | None, steps: Batch, numbers: Numbers) -> None:
        # Jitted so that finding the metrics' names and the loop's body share one trace.
        @jax.jit
        def step(state: State, at: Array) -> tuple[State, Metrics]:
            batch = jax.tree.map(lambda array: array[at], steps)
            if store is not None:
                inputs = store.at[batch.inputs].get(mode="promise_in_bounds")
                batch = dataclasses.replace(batch, inputs=inputs)
            return update(state, batch, numbers)

        self._step, self.room = step, len(steps.labels)

    def blank_metrics(self, state: State) -> Metrics:
        names = jax.eval_shape(self._step, state, jnp.int32(0))[1]
        return {name: jnp.zeros(self.room) for name in names}

    def take(self, state: State, metrics: Metrics, first: Any, end: Any) -> tuple[State, Metrics]:
        """Takes the steps from ``first`` to before ``end``, and fills in their metrics."""

        def body(at: Array, carry: tuple[State, Metrics]) -> tuple[State, Metrics]:
            state, new = self._step(carry[0], at)
            return state, carry[1] | {name: carry[1][name].at[at].set(new[name]) for name in new}

        if self.room == 1:
            return body(jnp.int32(0), (state, metrics))
        return jax.lax.fori_loop(jnp.int32(first), end, body, (state, metrics))


def get_update(setup: RunSetup, phase: int) -> Update:
    """The step of a phase, shared by all setups of one signature.

    A step closes over the config of the first run that asked for it. Tests hold the built-in
    methods to reading their ``numbers`` from the step. A user's method may read them from its
    config, so it gets a step for each config, and `merge_equal` finds those that are the same.
    """
    config, key = setup.config, (setup.signature, phase)
    own = config.method.to_json(sort_keys=True) if registry.is_users(config.method.name) else ""
    optim = config.optim
    update = Update(
        setup.model, setup.spec.image, setup.phases[phase], phase, optim.name, optim.schedule
    )
    return _UPDATES.setdefault((key, own), update)


def merge_equal(update: Update, state: State, batch: Batch, numbers: Any) -> Update:
    """The first step seen that is the same program as ``update``, constants and all."""
    if update not in _MERGED:
        text = jax.jit(update.__call__).lower(state, batch, numbers).as_text()
        # The program knows arrays by position, and metrics and state have names too.
        text += str(jax.tree.structure((state, batch, numbers)))
        _MERGED[update] = _BY_PROGRAM.setdefault(hashlib.sha256(text.encode()).digest(), update)
    return _MERGED[update]


get_program = functools.lru_cache(maxsize=64)(Program)


def steps_per_dispatch(setup: RunSetup, phase: int, parameters: int, longest: int) -> int:
    """Enough steps to hide the cost of a dispatch, and few enough to answer a signal in seconds.

    The host is needed after the ``longest`` stretch at the latest.
    """
    if not loops_well(setup.model_config, setup.spec):
        return 1
    budget = 2**35 if jax.default_backend() == "cpu" else 2**42
    # A power of two, so that runs of about one length share it.
    room = 1 << (longest - 1).bit_length()
    return max(1, min(_MOST_STEPS, room, budget // work_of_a_step(setup, phase, parameters)))


def work_of_a_step(setup: RunSetup, phase: int, parameters: int) -> int:
    """Roughly: a convolution uses each weight once per patch of the image."""
    patches = max(1, math.prod(setup.spec.input_shape[:-1]) // 256)
    return setup.lengths[phase].rows * setup.sources.num_domains * patches * parameters
