"""Times the very step that training runs, apart from its compilation."""

import logging
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxdgp.training.feed import Feed
from jaxdgp.training.layout import make_layout
from jaxdgp.training.run_group import RunGroup
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState
from jaxdgp.workflows.benchmarks.flops import count_flops
from jaxdgp.workflows.benchmarks.machine import describe_machine, matmul_peak, peak_memory
from jaxdgp.workflows.benchmarks.timing import Row, Timing, alternate, spread

_LOG = logging.getLogger(__name__)
# A program that two cases share compiles only for the first.
_COMPILE_SECONDS: dict[object, float] = {}


class BareStep:
    """A phase's compiled program with one stretch of batches in place. Calling it is a `Work`.

    Attributes:
      plan: the stretch, ``[runs, steps, ...]`` on the host, with indices for inputs.
      examples: those of one step, over all runs. Fillers do not count.
      losses: ``[runs, steps]`` of the latest call.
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
        self._compiled: tuple[Any, float] | None = None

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
        self._compiled = compiled, _COMPILE_SECONDS.setdefault(key, time.perf_counter() - started)
        return self

    def arguments(self) -> tuple[object, ...]:
        group = self.group
        return group.state, group.feed.store, self._loaded, np.int32(self.steps), group.numbers

    def __call__(self) -> int:
        self.group.state, metrics = self.group.program.run(*self.arguments())
        self.losses = jax.block_until_ready((self.group.state, metrics))[1]["loss"]
        return self.steps

    def flops(self) -> float:
        """Of one step of all its runs."""
        return count_flops(self.group.program.run.trace(*self.arguments()).jaxpr.jaxpr)

    @property
    def devices(self) -> int:
        return self.group.program.mesh.size

    def figures(self, timing: Timing) -> Row:
        """What is reported of this step, given its timing."""
        assert self._compiled is not None, "compile() comes before timing"
        compiled, compile_seconds = self._compiled
        flops = self.flops()
        sizes = compiled.memory_analysis()
        held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
        peak = matmul_peak(self.setup.config.model.dtype)
        # Simulated CPU devices share the cores whose peak was measured.
        peak *= 1 if jax.default_backend() == "cpu" else self.devices
        return {
            **spread("step_ms", 1e3 * timing.seconds),
            "examples_per_second": self.examples / timing.median,
            "examples_per_step": self.examples,
            "steps_per_dispatch": self.steps,
            "compile_seconds": compile_seconds,
            "flops_per_step": flops,
            "flops_per_second": flops / timing.median,
            "peak_flops_per_second": peak,
            "program_memory_bytes": held + sizes.temp_size_in_bytes,
            "devices_used": self.devices,
        }


def fit_once(setup: RunSetup) -> int:
    """The `Work` of a method that is fitted in closed form."""
    RunState(setup).fit()
    return 1


def _fit_figures(setup: RunSetup, repeats: int) -> Row:
    """A fit in closed form counts as one step, on all rows."""
    timing = alternate({"fit": lambda: fit_once(setup)}, repeats)["fit"]
    return {
        **spread("step_ms", 1e3 * timing.seconds),
        "examples_per_second": len(setup.rows) / timing.median,
        "examples_per_step": len(setup.rows),
    }


def measure_setup(setup: RunSetup, repeats: int, trace: Path | None = None) -> Row:
    """The figures of a run's last phase, and under ``earlier_phases`` those of any others.

    With ``trace``, one more stretch of each phase is profiled into that folder, after its timing.
    """
    phases = []
    for index, phase in enumerate(setup.phases):
        _LOG.info("Compiling and timing the phase '%s'.", phase.name)
        if phase.fit:
            phases.append({"phase": phase.name, **_fit_figures(setup, repeats)})
            continue
        step = BareStep(setup, index, setup.config.parallel.runs_at_once or 1).compile()
        figures = step.figures(alternate({"step": step}, repeats)["step"])
        phases.append({"phase": phase.name, **figures})
        if trace is not None:
            with jax.profiler.trace(trace / phase.name, create_perfetto_trace=True):
                step()
    config = setup.config
    return {
        "config": config.name,
        "model": config.model.name,
        "method": config.method.name,
        "dtype": config.model.dtype,
        **phases[-1],
        "earlier_phases": phases[:-1],
        "peak_memory_bytes": peak_memory(),
        "repeats": repeats,
        **describe_machine(),
    }
