"""The very step that training runs, with nothing around it, so that it can be timed."""

import time
from typing import Any

import jax
import numpy as np

from jaxdgp.training.feed import Feed
from jaxdgp.training.layout import make_layout
from jaxdgp.training.run_group import RunGroup
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState

# A program that two cases share compiles only for the first.
_COMPILE_SECONDS: dict[object, float] = {}


class BareStep:
    """A phase's compiled program with one stretch of batches in place. Calling it is a `Work`.

    Attributes:
      plan: the stretch, ``[runs, steps, ...]`` on the host, with indices for inputs.
      examples: those of one step, over all runs. Fillers do not count.
      losses: ``[runs, steps]`` of the latest call.
      compiled: after `compile`, the program and the seconds that it took.
    """

    def __init__(self, setup: RunSetup, phase: int = -1, runs: int = 1) -> None:
        self.setup, self.phase = setup, phase % len(setup.phases)
        run_state, layout = RunState(setup), make_layout(setup, runs)
        while run_state.phase < self.phase:
            # An untrained model stands in for the one that the phase before would have kept.
            run_state.kept_variables = run_state.state.variables()
            run_state.phase += 1
            run_state.start_phase()
        self.group = RunGroup([run_state] * runs, Feed([run_state.setup], layout.mesh), *layout)
        length = self.group.length
        stretches = self.group.stretches(min(length.steps, length.steps_per_epoch))
        self.plan, self._loaded = next(stretches)
        self.steps = self.plan.labels.shape[1]
        self.examples = float(np.sum(self.plan.mask[:runs]) / self.steps)
        self.losses: jax.Array | None = None
        self.compiled: tuple[Any, float] | None = None

    def lower(self) -> jax.stages.Lowered:
        return self.group.program.run.lower(*self.arguments())

    def compile(self) -> "BareStep":
        """Traces and compiles now, on the clock. Returns itself."""
        key = (self.group.program, self.plan.labels.shape)
        if key not in _COMPILE_SECONDS:
            # A training loop may have compiled it already.
            self.group.program.run.clear_cache()  # type: ignore[attr-defined]
        started = time.perf_counter()
        compiled = self.lower().compile()
        self.compiled = compiled, _COMPILE_SECONDS.setdefault(key, time.perf_counter() - started)
        return self

    def arguments(self) -> tuple[object, ...]:
        group = self.group
        return group.state, group.feed.store, self._loaded, np.int32(self.steps), group.numbers

    def __call__(self) -> int:
        self.group.state, metrics = self.group.program.run(*self.arguments())
        self.losses = jax.block_until_ready((self.group.state, metrics))[1]["loss"]
        return self.steps
