"""Times the very step that training runs, apart from its compilation."""

import logging
from pathlib import Path

import jax

from jaxdgp.timing import Row, Timing, alternate, spread
from jaxdgp.training.bare_step import BareStep
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState
from jaxdgp.workflows.benchmarks.flops import count_flops
from jaxdgp.workflows.benchmarks.machine import describe_machine, matmul_peak, peak_memory

_LOG = logging.getLogger(__name__)


def step_flops(step: BareStep) -> float:
    """Of one step of all its runs."""
    return count_flops(step.group.program.run.trace(*step.arguments()).jaxpr.jaxpr)


def step_figures(step: BareStep, timing: Timing) -> Row:
    """What is reported of a step, given its timing."""
    assert step.compiled is not None, "compile() comes before timing"
    compiled, compile_seconds = step.compiled
    flops, devices = step_flops(step), step.group.program.mesh.size
    sizes = compiled.memory_analysis()
    held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    peak = matmul_peak(step.setup.config.model.dtype)
    # Simulated CPU devices share the cores whose peak was measured.
    peak *= 1 if jax.default_backend() == "cpu" else devices
    return {
        **spread("step_ms", 1e3 * timing.seconds),
        "examples_per_second": step.examples / timing.median,
        "examples_per_step": step.examples,
        "steps_per_dispatch": step.steps,
        "compile_seconds": compile_seconds,
        "flops_per_step": flops,
        "flops_per_second": flops / timing.median,
        "peak_flops_per_second": peak,
        "program_memory_bytes": held + sizes.temp_size_in_bytes,
        "devices_used": devices,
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
        figures = step_figures(step, alternate({"step": step}, repeats)["step"])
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
