"""Checks that one training, done in two ways, gives the same model.

An error is the distance between the two models, over how far training moved the first.
"""

import functools
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jaxdgp.errors import Interrupted, RunFailed
from jaxdgp.storage import files
from jaxdgp.storage.locks import lock_for
from jaxdgp.timing import Row
from jaxdgp.training.bare_step import BareStep
from jaxdgp.training.fit import fit_all
from jaxdgp.training.layout import make_layout
from jaxdgp.training.loop import train_together
from jaxdgp.training.program import Program
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState
from jaxdgp.training.runtime.mesh import ROWS, RUNS, fetch
from jaxdgp.workflows.benchmarks.suite import image_methods
from jaxdgp.workflows.benchmarks.synthetic import synthetic_setup
from jaxdgp.workflows.certify.check import Check, Skipped, in_miniature
from jaxdgp.workflows.runs.saver import FolderSaver

_SMALL = {"train.batch_size": 4, "parallel.convolutions": "native", "parallel.devices_per_run": 1}
# An accelerator multiplies float32 matrices with fewer bits, as TF32 or as bfloat16.
_TOLERANCES = {"cpu": 1e-3, "gpu": 0.05, "tpu": 0.15}
_BFLOAT16_TOLERANCE = 0.25
# Changing a new ResNet's weights in their last bits already moves its first step by up to 0.7%.
_BATCH_NORM_TOLERANCE = 0.05


def _setup(method: str, keys: Mapping[str, Any], model: str = "lenet") -> RunSetup:
    return synthetic_setup(model, method, {**_SMALL, **keys}, per_domain=40)


def compare(start: Any, expected: Any, found: Any, tolerance: float | None = None) -> Row:
    def length(first: Any, second: Any) -> float:
        leaves = jax.tree.leaves(jax.tree.map(lambda a, b: np.sum(np.square(a - b)), first, second))
        return float(np.sqrt(np.sum(leaves)))

    tolerance = tolerance or _TOLERANCES[jax.default_backend()]
    return {"error": length(found, expected) / length(expected, start), "tolerance": tolerance}


def the_cpu() -> Any:
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        raise Skipped("JAX_PLATFORMS leaves out the CPU. Add it, as in cuda,cpu.") from None


def step_against_cpu(method: str, model: str = "lenet") -> Row:
    """Two steps of each phase here, and by the CPU's own way. The worst phase counts."""
    cpu = the_cpu()
    # Without decay, only the gradient moves the weights. Penalties act from the first step.
    keys: dict[str, Any] = {"train.steps": 2, "optim.weight_decay": 0.0}
    own = synthetic_setup("lenet", method, per_domain=40).config.method
    keys |= {f"method.{key}": 0 for key in own if key.startswith("penalty_start") and own[key]}
    if "noise_multiplier" in own:  # The usual noise would drown any error of the gradient.
        keys["method.noise_multiplier"] = 1e-3
    setup, rows = _setup(method, keys, model), []
    for phase in range(len(setup.phases)):
        step = BareStep(setup, phase)
        # A deep network's second step would mostly show how it magnifies the rounding of the first.
        step.steps = min(step.steps, 2 if model == "lenet" else 1)
        *before, count, numbers = step.arguments()
        state, store, batches, numbers = fetch((*before, numbers))
        # Each further host trains a spare copy.
        state, batches, numbers = jax.tree.map(lambda array: array[:1], (state, batches, numbers))
        step()
        program = Program(
            step.group.program.update, Mesh(np.array([[cpu]]), (RUNS, ROWS)), 1, "products"
        )
        with jax.default_device(cpu):
            expected, _ = program.run(state, store, batches, count, numbers)
        start, expected, found = (
            jax.tree.map(lambda array: array[0], each.params)
            for each in (state, fetch(expected), fetch(step.group.state))
        )
        rows.append(compare(start, expected, found))
    return max(rows, key=lambda row: np.nan_to_num(row["error"], nan=np.inf))


def batch_norm_against_cpu() -> Row:
    with jax.default_matmul_precision("highest"):
        return step_against_cpu("erm", "resnet18") | {"tolerance": _BATCH_NORM_TOLERANCE}


def _trained(keys: Mapping[str, Any]) -> tuple[Any, Any]:
    """The weights before and after three epochs."""
    setup = _setup("erm", {"train.epochs": 3, "train.keep": "last", **keys})
    (run,) = fit_all([setup], "Training")
    return RunState(setup).state.variables(), run.kept_variables


def bfloat16_against_float32() -> Row:
    found = _trained({"model.dtype": "bfloat16"})[1]
    return compare(*_trained({}), found, _BFLOAT16_TOLERANCE)


def side_by_side(convolutions: str) -> Row:
    """The last of several models in one program, against that model alone."""
    keys = {"train.epochs": 3, "train.keep": "last", "parallel.convolutions": convolutions}
    count = max(4, jax.device_count())
    setup = _setup("erm", keys | {"parallel.runs_at_once": count})
    *_, last = fit_all([setup.on_rows(setup.rows, seed) for seed in range(count)], "Training")
    return {"models": count, **compare(*_trained({"seed": count - 1}), last.kept_variables)}


def devices_against_one() -> Row:
    if (count := jax.device_count()) == 1:
        raise Skipped("There is one device.")
    batch = {"train.batch_size": count}
    found = _trained({**batch, "parallel.devices_per_run": count})[1]
    return {"devices": count, **compare(*_trained(batch), found)}


class _StopsOnce(FolderSaver):
    def save(self) -> None:
        super().save()
        self.wait()
        raise Interrupted(0)


def stop_and_resume() -> Row:
    """Through a checkpoint on disk in the middle of an epoch, while augmenting and averaging."""
    keys = {"train.augment": "crop", "train.average": "ema", "checkpoint.every_steps": 13}
    start, expected = _trained(keys)
    setup = _setup("erm", {"train.epochs": 3, "train.keep": "last", **keys})
    with tempfile.TemporaryDirectory() as name:
        folder, layout = files.as_path(name), make_layout(setup, 1)
        try:
            train_together([_StopsOnce(setup, folder, lock_for(folder))], layout, "Training")
        except Interrupted as stop:
            if stop.signal_number:
                raise
        saver = FolderSaver(setup, folder, lock_for(folder))
        if (step := saver.run.step) != 13:
            raise RunFailed(f"The run resumed at step {step}, and had stopped at 13.")
        train_together([saver], layout, "Training")
    return {"resumed_at": step, **compare(start, expected, saver.run.kept_variables)}


def checks() -> Iterator[Check]:
    against = "the CPU's other way" if in_miniature() else "the CPU"
    for method in image_methods():
        yield Check(f"{method} against {against}", functools.partial(step_against_cpu, method))
    yield Check(f"batch norm against {against}", batch_norm_against_cpu)
    yield Check("a ViT against the CPU", functools.partial(step_against_cpu, "erm", "vit"))
    for form in ("native", "products"):
        yield Check(f"side by side, convolutions={form}", functools.partial(side_by_side, form))
    yield Check("bfloat16 against float32", bfloat16_against_float32)
    yield Check("stopping and resuming", stop_and_resume)
    yield Check("several devices against one", devices_against_one)
