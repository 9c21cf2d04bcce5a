"""The life of one run in its folder: claim, train, evaluate, report."""

import dataclasses
import datetime
import functools
import importlib.metadata
import logging
import platform
import time
from typing import Any

import jax
from ml_collections import ConfigDict

from jaxdgp import __version__, registry
from jaxdgp.datasets.load import load_dataset
from jaxdgp.evaluation.accuracy import accuracy_measures
from jaxdgp.evaluation.networks import network_measures
from jaxdgp.evaluation.predictions import write_predictions
from jaxdgp.evaluation.privacy import evaluate_privacy
from jaxdgp.reports.run.report import write_run_report
from jaxdgp.results.rows import ResultRow, write_results
from jaxdgp.runs import evaluate, folder
from jaxdgp.runs.examples import example_images
from jaxdgp.runs.identity import (
    evaluation_identity,
    naming_identity,
    training_identity,
)
from jaxdgp.runs.notes import exposure_notes, penalty_notes
from jaxdgp.runs.references import read_references, train_references
from jaxdgp.runs.saver import FolderSaver
from jaxdgp.runs.sensitivity import sensitivity_measures
from jaxdgp.runtime import hosts
from jaxdgp.runtime.mesh import ROWS
from jaxdgp.storage import files
from jaxdgp.storage.locks import lock_for
from jaxdgp.training.layout import Layout
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState
from jaxdgp.types import Measure, Predictions

_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """A run to make.

    Attributes:
      name: the ``run`` column of its results.
      config: resolved.
      attack: False leaves out the attacks, which a later job in the same folder can add.
    """

    name: str
    config: ConfigDict
    folder: files.Path
    variant: str = ""
    attack: bool = True


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


@functools.cache
def _versions() -> dict[str, str]:
    libraries = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
    found = {name: importlib.metadata.version(name) for name in libraries}
    return {"jaxdgp": __version__, "python": platform.python_version(), **found}


class Run:
    """A job with its data loaded. Every host makes the same calls; the leader keeps the folder."""

    def __init__(self, job: Job) -> None:
        self.job, self.folder = job, files.as_path(job.folder)
        self.dataset = load_dataset(job.config.data)
        self.setup = RunSetup(job.config, self.dataset)
        self.identity = training_identity(job.config, self.dataset)
        self.evaluation = evaluation_identity(job.config, job.variant) | naming_identity(
            self.dataset
        )
        self._lock = lock_for(self.folder)
        self._record: dict[str, Any] = {}

    def check_folder(self) -> None:
        folder.check_folder(self.folder, self.job.config, self.identity)

    def claim(self) -> str:
        """``claimed``, ``skipped`` if it is finished, or ``busy`` if another process has it."""
        return hosts.from_leader(self._claim)

    def _claim(self) -> str:
        if self._is_finished():
            return "skipped"
        files.make_workdir(self.folder)
        if not self._lock.acquire():
            return "busy"
        # Another worker may have done it while this one waited for the lock.
        if self._is_finished():
            return "skipped"
        job, old = self.job, folder.read_run(self.folder) or {}
        self._record = {
            "name": job.name,
            "variant": job.variant,
            "attacked": False,
            "identity": self.identity,
            "evaluation": self.evaluation,
            "dataset": folder.describe_dataset(job.config.data.name, self.dataset),
            "versions": _versions(),
            "devices": old.get("devices", {}),
            "times": {"started": _now(), "train_seconds": 0.0, **old.get("times", {})},
        }
        folder.write_inputs(self.folder, job.config, self._interface())
        self._write_record("running")
        return "claimed"

    def _interface(self) -> folder.Interface:
        dataset, model = self.dataset, self.setup.model_config
        trained = None if model is self.job.config.model else model.to_dict()
        return folder.Interface(dataset.spec, dataset.class_names, dict(dataset.encoding), trained)

    def _is_finished(self) -> bool:
        self.check_folder()
        return folder.is_finished(self.folder, self.job.config, self.evaluation, self.job.attack)

    def resume(self) -> FolderSaver:
        return FolderSaver(self.setup, self.folder, self._lock)

    def note_training(self, layout: Layout, runs: int, seconds: float) -> None:
        """Records on what, and for how long, the run has just trained."""
        if self._record:
            self._record["times"]["train_seconds"] += round(seconds, 2)
            self._record["devices"] = {
                "kind": jax.devices()[0].device_kind,
                "count": jax.device_count(),
                "hosts": jax.process_count(),
                "per_run": layout.mesh.shape[ROWS],
                "runs_at_once": runs,
            }

    def finish(self, run_state: RunState) -> None:
        """Evaluates the kept model, and writes the results and the report."""
        hosts.from_leader(lambda: self._write_record("trained"))
        started = time.monotonic()
        if self.job.attack:
            train_references(self.setup, self.folder, self._lock)
        predictions = evaluate.predict_all(run_state)
        stability, notes = evaluate.measure_stability(run_state, predictions)
        declared = [Measure(*item) for item in run_state.declared["metrics"].items()]
        notes += run_state.declared["notes"]
        for note in penalty_notes(run_state):
            if hosts.is_leader():
                _LOG.warning("%s: %s", self.job.name, note)
            notes.append(note)
        if self.job.attack:
            sensitivity, caveats = sensitivity_measures(run_state)
            declared, notes = declared + sensitivity, notes + caveats

        def write() -> None:
            measures, privacy_notes = self._measure(predictions, [*stability, *declared])
            self._lock.check()
            self._write_results(run_state, predictions, measures)
            seconds = round(time.monotonic() - started, 2)
            self._record["times"] |= {"finished": _now(), "evaluate_seconds": seconds}
            self._record["kept"] = {key: run_state.kept[key] for key in ("epoch", "step")}
            self._record["attacked"] = self.job.attack
            exposure = exposure_notes(run_state)
            self._record["notes"] = [*self.dataset.notes, *exposure, *notes, *privacy_notes]
            # Gone first, so that a stop before the new one is drawn cannot leave the old in place.
            (self.folder / "report.html").unlink(missing_ok=True)
            self._write_record("finished")
            write_run_report(self.folder)

        hosts.from_leader(write)

    def _measure(
        self, predictions: Predictions, known: list[Measure]
    ) -> tuple[list[Measure], list[str]]:
        dataset, config = self.dataset, self.job.config
        roles: dict[str, Any] = {
            "sources": dataset.sources,
            "targets": dataset.targets,
            "target_objects": dataset.target_objects,
        }
        measures = [*accuracy_measures(predictions, **roles), *known]
        if not self.job.attack:
            return measures, []
        references = read_references(self.folder, config.attacks.reference_models)
        delta = next((each.value for each in known if each.metric == "privacy/delta"), 0.0)
        privacy = evaluate_privacy(
            predictions,
            config.attacks,
            seed=config.seed,
            references=references,
            delta=delta,
            **roles,
        )
        baselines = network_measures(dataset, predictions, privacy)
        return [*measures, *privacy.measures, *baselines], privacy.notes

    def _write_results(
        self, run_state: RunState, predictions: Predictions, measures: list[Measure]
    ) -> None:
        job, dataset = self.job, self.dataset
        write_predictions(self.folder / "predictions.npz", predictions)
        if run_state.history:  # A private model's checkpoint holds none.
            folder.write_history(self.folder, run_state.history)
        if dataset.image is not None and (dataset.public or job.config.report.examples):
            files.write_arrays(self.folder / "examples.npz", example_images(dataset))
        else:
            (self.folder / "examples.npz").unlink(missing_ok=True)
        labels = {
            "run": job.name,
            "dataset": registry.short_name(job.config.data.name),
            "target": "+".join(dataset.targets),
            "method": registry.short_name(job.config.method.name),
            "variant": job.variant,
            "seed": job.config.seed,
        }
        rows = [ResultRow(**labels, **measure._asdict()) for measure in measures]
        write_results(self.folder / "results.csv", rows)

    def _write_record(self, status: str, error: str | None = None) -> None:
        self._lock.check()
        self._record |= {"status": status, "error": error}
        files.write_record(self.folder / "run.json", self._record)

    def mark(self, status: str, error: str | None = None) -> None:
        """Records why a claimed run stopped short. It asks nothing of other hosts."""
        if self._record and self._record["status"] != "finished":
            self._write_record(status, error)

    def release(self) -> None:
        self._lock.release()
