"""Training on data that is streamed from a disk, against the same data held on the devices."""

import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import psutil

from jaxdgp.benchmarks.synthetic import synthetic_recipe
from jaxdgp.benchmarks.timing import Row, alternate, speed_against, spread
from jaxdgp.training.cohort import Cohort
from jaxdgp.training.feed import Feed
from jaxdgp.training.layout import make_layout
from jaxdgp.training.recipe import Recipe
from jaxdgp.training.trainee import Trainee

if TYPE_CHECKING:
    from jaxdgp.benchmarks.suite import Options

_STORED = (224, 224, 3)


class _Epochs:
    """Each call trains one epoch, and notes the process's memory after every dispatch."""

    def __init__(self, recipe: Recipe) -> None:
        layout = make_layout(recipe, 1)
        self._cohort = Cohort([Trainee(recipe)], Feed([recipe], layout.mesh), *layout)
        self.memory: list[int] = []

    def __call__(self) -> int:
        cohort = self._cohort
        for plan, loaded in cohort.stretches(cohort.step + cohort.length.steps_per_epoch):
            cohort.dispatch(plan, loaded)
            self.memory.append(psutil.Process().memory_info().rss)
        cohort.settle()
        return cohort.length.steps_per_epoch


def streaming(options: "Options") -> Iterator[Row]:
    """ResNet-18 at 32 px on large stored images, four times the memory allowed for data."""
    small = synthetic_recipe("resnet18", per_domain=320)
    with tempfile.TemporaryDirectory() as folder:
        path, rng = Path(folder) / "inputs.npy", np.random.default_rng(0)
        np.save(path, rng.integers(0, 256, (len(small.dataset.labels), *_STORED), np.uint8))
        dataset = dataclasses.replace(small.dataset, inputs=np.load(path, mmap_mode="r"))
        size = len(small.rows) * dataset.inputs[:1].nbytes
        resident = _Epochs(Recipe(small.config, dataset))
        resident()
        small.config.parallel.data_memory_mb = size / 4 / 2**20
        streamed = _Epochs(Recipe(small.config, dataset))
        timings = alternate({"streamed": streamed, "resident": resident}, options.repeats)
    # From the third dispatch, when the step's own buffers exist. Kept pages would add `size`.
    memory = streamed.memory[2:]
    yield {
        "case": f"resnet18, {size / 2**20:.0f} MB streamed through {size / 4 / 2**20:.0f} MB",
        **spread("step_ms", 1000 * timings["streamed"].seconds),
        **speed_against(timings["streamed"], timings["resident"]),
        "memory_growth_bytes": max(memory) - memory[0],
    }
