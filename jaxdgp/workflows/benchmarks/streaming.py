"""Training on data that is streamed from a disk, against the same data held on the devices."""

import contextlib
import copy
import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import psutil

from jaxdgp.timing import Row, alternate, speed_against, spread
from jaxdgp.training.feed import Feed
from jaxdgp.training.layout import make_layout
from jaxdgp.training.run_group import RunGroup
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState
from jaxdgp.workflows.benchmarks.synthetic import synthetic_setup

if TYPE_CHECKING:
    from jaxdgp.workflows.benchmarks.suite import Options

_STEPS_A_TURN = 18


class _Training:
    """Each call takes some steps, and notes the process's memory after every dispatch."""

    def __init__(self, setup: RunSetup) -> None:
        layout = make_layout(setup, 1)
        self._group = RunGroup([RunState(setup)], Feed([setup], layout.mesh), *layout)
        self.memory: list[int] = []

    def __call__(self) -> int:
        group, per_epoch = self._group, self._group.length.steps_per_epoch
        steps = min(_STEPS_A_TURN, per_epoch - group.step % per_epoch)
        for plan, loaded in group.stretches(group.step + steps):
            group.dispatch(plan, loaded)
            self.memory.append(psutil.Process().memory_info().rss)
        group.hand_back()
        return steps


def streaming(options: "Options") -> Iterator[Row]:
    """Training at 32 px, on four times the memory allowed for data."""
    yield _speed(32, 15_000, options.repeats)
    if options.full:
        # The worst case: the memory allowed holds a few batches, so a dispatch takes one step.
        yield _speed(224, 320, options.repeats)
    yield _memory(32, 15_000)


@contextlib.contextmanager
def _setups(model: str, side: int, per_domain: int) -> Iterator[tuple[str, RunSetup, RunSetup]]:
    """A name, and a resident and a streamed setup, for random images on a disk."""
    small = synthetic_setup(model, per_domain=per_domain)
    with tempfile.TemporaryDirectory() as folder:
        path, rng = Path(folder) / "inputs.npy", np.random.default_rng(0)
        np.save(path, rng.integers(0, 256, (len(small.dataset.labels), side, side, 3), np.uint8))
        dataset = dataclasses.replace(small.dataset, inputs=np.load(path, mmap_mode="r"))
        megabytes = len(small.rows) * dataset.inputs[:1].nbytes / 2**20
        limited = copy.deepcopy(small.config)
        limited.parallel.data_memory_mb = megabytes / 4
        name = f"{model}, {megabytes:.0f} MB of {side} px through {megabytes / 4:.0f} MB"
        yield name, RunSetup(small.config, dataset), RunSetup(limited, dataset)


def _speed(side: int, per_domain: int, repeats: int) -> Row:
    with _setups("resnet18", side, per_domain) as (name, resident, streamed):
        works = {"streamed": _Training(streamed), "resident": _Training(resident)}
        timings = alternate(works, repeats)
    return {
        "case": name,
        **spread("step_ms", 1000 * timings["streamed"].seconds),
        **speed_against(timings["streamed"], timings["resident"]),
    }


def _memory(side: int, per_domain: int) -> Row:
    """Over an epoch of the MLP, whose own buffers are too small to hide a growth."""
    # Compiled on other data, so that the baseline holds the step and no page of this data.
    with _setups("mlp", side, per_domain) as (_, _, streamed):
        _Training(streamed)()
    with _setups("mlp", side, per_domain) as (name, _, streamed):
        before = psutil.Process().memory_info().rss
        training, steps = _Training(streamed), 0
        while steps < streamed.lengths[0].steps_per_epoch:
            steps += training()
    return {"case": name, "memory_growth_bytes": max(training.memory) - before}
