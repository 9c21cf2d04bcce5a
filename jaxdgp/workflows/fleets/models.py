"""What a fleet's folder keeps of its models: ``models/N.npz``, and ``snapshots/STEP/N.npz``."""

import functools
import json
from collections.abc import Iterable, Mapping

import numpy as np

from jaxdgp.evaluation.fleets.fleet import FleetModel, Pool
from jaxdgp.storage import files
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState
from jaxdgp.training.runtime import hosts
from jaxdgp.types import Errors, Measure
from jaxdgp.workflows.fleets.training import keep, model_setups, snapshot_steps, snapshots_of
from jaxdgp.workflows.runs.extra_models import is_whole, store
from jaxdgp.workflows.runs.queries import queries
from jaxdgp.workflows.runs.run import Job


class ModelFiles:
    """The models of a job, with all that its attacks will ask of them.

    Attributes:
      steps: of the snapshots.
      delay: the steps that training takes before its penalty starts.
    """

    def __init__(self, job: Job, setup: RunSetup) -> None:
        self._folder, self._signals = job.folder, queries(setup)
        first = model_setups(setup, [0])[0] if job.snapshots else setup
        self.steps = snapshot_steps(first.lengths[-1].steps, job.snapshots)
        self.delay = first.delays[-1]

    def path(self, index: int, step: int | None = None) -> files.Path:
        folder = self._folder / ("models" if step is None else f"snapshots/{step}")
        return folder / f"{index}.npz"

    def missing(self, indices: Iterable[int]) -> list[int]:
        return [
            index
            for index in indices
            if not is_whole(self._folder, self.path(index), self._signals.values())
            or not all(is_whole(self._folder, self.path(index, step)) for step in self.steps)
        ]

    def write(self, runs: Mapping[int, RunState], pool: Pool) -> None:
        for index, model in zip(runs, keep([*runs.values()], pool), strict=True):
            self._write(index, model)

    def _write(self, index: int, model: FleetModel) -> None:
        rest = json.dumps([model.measures, model.notes, model.history], default=float).encode()
        arrays = {"logits": model.logits, "half": model.half, "member": model.member}
        arrays |= {array: model.signals[name] for name, array in self._signals.items()}
        store(self.path(index), arrays | {"rest": np.frombuffer(rest, np.uint8)})

    def write_snapshots(self, runs: Mapping[int, RunState]) -> None:
        for index, arrays in zip(runs, snapshots_of([*runs.values()]), strict=True):
            path = self.path(index, runs[index].step)
            hosts.from_leader(functools.partial(files.write_arrays, path, arrays))

    def read(self, index: int) -> FleetModel:
        arrays = files.read_arrays(self.path(index))
        rows, notes, history = json.loads(arrays["rest"].tobytes())
        measures = [Measure(*row[:5], row[5] and Errors(*row[5])) for row in rows]  # type: ignore[call-arg]
        signals = {name: arrays[array] for name, array in self._signals.items()}
        outputs = arrays["logits"], arrays["half"], arrays["member"]
        return FleetModel(*outputs, measures, notes, history, signals)

    def read_snapshot(self, index: int, step: int, half: np.ndarray) -> FleetModel:
        arrays = files.read_arrays(self.path(index, step))
        return FleetModel(arrays["logits"], half, arrays["member"])
