"""The life of one run in its folder: claim, train, evaluate, report."""

import dataclasses
import datetime
import functools
import importlib.metadata
import logging
import platform
import time
from collections.abc import Mapping, Sequence
from typing import Any

import jax
from ml_collections import ConfigDict

from jaxdgp import __version__, registry
from jaxdgp.data.load import load_dataset
from jaxdgp.data.tabular.features import reencoded
from jaxdgp.errors import InputError
from jaxdgp.evaluation.predictions import write_predictions
from jaxdgp.results.curves import Curve, write_curves
from jaxdgp.results.errors import write_errors
from jaxdgp.results.metrics import Metric
from jaxdgp.results.rows import result_rows, write_results
from jaxdgp.storage import files, formats
from jaxdgp.storage.digests import digests
from jaxdgp.storage.locks import lock_for
from jaxdgp.training.checkpoints import MODEL, Checkpoints, Damaged, model_paths
from jaxdgp.training.layout import Layout
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState
from jaxdgp.training.runtime import hosts
from jaxdgp.training.runtime.mesh import ROWS
from jaxdgp.types import Dataset, Measure
from jaxdgp.workflows.runs import folder
from jaxdgp.workflows.runs.evaluate import Evaluation, evaluate
from jaxdgp.workflows.runs.examples import example_images
from jaxdgp.workflows.runs.identity import evaluation_identity, naming_identity, training_identity
from jaxdgp.workflows.runs.model import interface_of
from jaxdgp.workflows.runs.references import references_in_folder
from jaxdgp.workflows.runs.saver import FolderSaver

_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """A run to make.

    Attributes:
      name: the ``run`` column of its results.
      config: resolved.
      attack: False leaves out the attacks, which a later job in the same folder can add.
      needs_model: whether to train again if a finished run's model has been deleted.
      fleet: how many models to train on halves of the pool, in place of the one.
      snapshots: how many points along their training are attacked too.
      shard: ``(i, n)`` to train only the i-th of n shares of a fleet's pairs.
      trains_only: leaves a fleet's attacks to another process.
    """

    name: str
    config: ConfigDict
    folder: files.Path
    variant: str = ""
    attack: bool = True
    needs_model: bool = False
    fleet: int = 0
    snapshots: int = 0
    shard: tuple[int, int] = (0, 1)
    trains_only: bool = False

    @property
    def evaluation(self) -> dict[str, Any]:
        """What changes its results without changing a model."""
        size = {"fleet": self.fleet, "snapshots": self.snapshots} if self.fleet else {}
        return evaluation_identity(self.config, self.variant) | size

    def setup(self) -> RunSetup:
        """Made anew each time, so that a study's jobs hold no data. Every host must ask."""
        return RunSetup(self.config, dataset_for(self.config.data, self.folder))


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


@functools.cache
def _versions() -> dict[str, str]:
    libraries = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
    found = {name: importlib.metadata.version(name) for name in libraries}
    return {"jaxdgp": __version__, "python": platform.python_version(), **found}


def dataset_for(data: ConfigDict, run_folder: files.Path) -> Dataset:
    """The data as the run in a folder takes it."""
    encoding = hosts.from_leader(lambda: folder.kept_encoding(run_folder))
    dataset = load_dataset(data)
    if encoding is None or dataset.columns is None or not dataset.columns.fits(encoding):
        return dataset
    if encoding.get("columns") and encoding["id"] is None:
        dataset = dataclasses.replace(dataset, ids=dataset.columns.places + 1)
    return reencoded(dataset, encoding)


class Run:
    """A job with its data loaded. Every host makes the same calls; the leader keeps the folder."""

    def __init__(self, job: Job) -> None:
        self.job, self.folder = job, files.as_path(job.folder)
        self.dataset = dataset_for(job.config.data, self.folder)
        self.identity = training_identity(job.config, self.dataset)
        if job.fleet:
            # Its models are not kept, so they cannot be measured again on other objects.
            self.identity["data.target_objects"] = self.dataset.target_objects
        self.evaluation = job.evaluation | naming_identity(self.dataset)
        self._lock = lock_for(self.folder)
        self._record: dict[str, Any] = {}

    @functools.cached_property
    def setup(self) -> RunSetup:
        return RunSetup(self.job.config, self.dataset)

    def standing(self) -> tuple[bool, str]:
        """Whether it is finished, and what `check_folder` says. Every host must ask."""
        finished, misread = hosts.from_leader(lambda: (self.is_finished(), self.check_folder()))
        return finished, misread

    def check_folder(self) -> str:
        """See `folder.check_folder`."""
        return folder.check_folder(self.folder, self.identity)

    def request(self) -> None:
        """Asks ahead for the lock that `claim` will wait for."""
        if files.is_bucket(self.folder):
            hosts.from_leader(lambda: self.is_finished() or self._lock.request())

    def claim(self) -> str:
        """``claimed``, ``skipped`` if it is finished, or ``busy`` if another process has it."""
        return hosts.from_leader(self._claim)

    def _claim(self) -> str:
        if self.is_finished():
            return "skipped"
        files.make_workdir(self.folder)
        if not self._lock.acquire():
            return "busy"
        # Another worker may have done it while this one waited for the lock.
        if self.is_finished():
            return "skipped"
        job, old = self.job, folder.read_run(self.folder) or {}
        if old.get("status") == "finished":
            self._set_damage_aside()
        self._record = {
            "name": job.name,
            "variant": job.variant,
            "attacked": False,
            **({"fleet": job.fleet} if job.fleet else {}),
            "identity": self.identity,
            "evaluation": self.evaluation,
            "dataset": folder.describe_dataset(job.config.data.name, self.dataset),
            "versions": _versions(),
            "devices": old.get("devices", {}),
            "times": {"started": _now(), "train_seconds": 0.0, **old.get("times", {})},
        }
        if folder.kept_encoding(self.folder) is not None:
            self._record["keeps_encoding"] = True
        folder.write_inputs(self.folder, job.config, interface_of(self.setup))
        self._write_record("running")
        return "claimed"

    def is_finished(self) -> bool:
        """Whether there is nothing to do. It refuses a folder in which the rest cannot be done."""
        misread = self.check_folder()
        evaluation = self.job.evaluation if misread else self.evaluation
        if folder.is_finished(self.folder, evaluation, self.job.attack) and not self._model_fault():
            return True
        record = folder.read_run(self.folder) or {}
        if (reason := misread or record.get("closed")) and folder.has_begun(self.folder):
            raise InputError(f"The run in {self.folder} cannot go on. {reason}")
        return False

    def _model_fault(self) -> str:
        """What is wrong with a finished run's model, if anything is."""
        if not any(path.exists() for path in model_paths(self.folder)):
            return f"The model of {self.folder} is gone." if self.job.needs_model else ""
        try:
            Checkpoints(self.folder / "checkpoints").read(MODEL)
        except Damaged as error:
            return str(error)
        return ""

    def _set_damage_aside(self) -> None:
        """Clears the way to make again what a finished run has lost, and says so."""
        if fault := self._model_fault():
            place = files.set_aside(self.folder, model_paths(self.folder))
            _LOG.warning("%s It is trained again. What was left is kept in %s.", fault, place)
        if names := folder.damage(self.folder):
            place = files.set_aside(self.folder, [self.folder / name for name in names])
            _LOG.warning(
                "Missing or damaged in %s, and made again: %s. What was left is kept in %s.",
                self.folder,
                ", ".join(names),
                place,
            )

    def resume(self) -> FolderSaver:
        saver = FolderSaver(self.setup, self.folder, self._lock)
        if self.setup.encodes:
            interface = interface_of(saver.run.setup)
            hosts.from_leader(lambda: folder.write_interface(self.folder, interface))
        return saver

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

    def finish(self, trained: RunState) -> None:
        """Evaluates the kept model, and writes the results."""
        hosts.from_leader(lambda: self._write_record("trained"))
        started = time.monotonic()
        references = functools.partial(references_in_folder, folder=self.folder, lock=self._lock)
        evaluation = evaluate(trained, self.job.attack, references)

        def write() -> None:
            self._lock.check()
            self._write_outputs(trained, evaluation)
            self._record["kept"] = {key: trained.kept[key] for key in ("epoch", "step")}
            self.write_measures({self.job.config.seed: evaluation.measures}, evaluation.curves)
            self.conclude(evaluation.notes, started)

        hosts.from_leader(write)

    def _write_outputs(self, trained: RunState, evaluation: Evaluation) -> None:
        write_predictions(self.folder / "predictions.npz", evaluation.predictions)
        if trained.history:  # A private model's checkpoint holds none.
            folder.write_history(self.folder, trained.history)

    def write_measures(
        self,
        by_seed: Mapping[int, Sequence[Measure]],
        curves: Mapping[str, Curve],
        left_out: Mapping[str, Any] | None = None,
    ) -> None:
        """``left_out`` is a fleet's, as `write_errors` takes it."""
        job, dataset = self.job, self.dataset
        self._lock.check()
        if dataset.image is not None and (dataset.public or job.config.report.examples):
            files.write_arrays(self.folder / "examples.npz", example_images(dataset))
        else:
            (self.folder / "examples.npz").unlink(missing_ok=True)
        data, method = (registry.short_name(job.config[part].name) for part in ("data", "method"))
        labels = job.name, data, "+".join(dataset.targets), method, job.variant
        errors = {
            (seed, str(Metric(each.metric, each.slice))): each.errors
            for seed, measures in by_seed.items()
            for each in measures
            if each.errors
        }
        write_errors(self.folder, errors, left_out, paired=bool(job.fleet))
        write_curves(self.folder, curves)
        rows = (row for seed, each in by_seed.items() for row in result_rows(each, (*labels, seed)))
        write_results(self.folder / "results.csv", rows)

    def conclude(self, notes: Sequence[str], started: float, **entries: Any) -> None:
        """Records that the results are whole. Their evaluation ``started`` at a monotonic time."""
        seconds = round(time.monotonic() - started, 2)
        self._record["times"] |= {"finished": _now(), "evaluate_seconds": seconds}
        self._record |= {"attacked": self.job.attack, "notes": notes, **entries}
        self._record["files"] = digests(self.folder)
        # A report of earlier results must not pass for one of these.
        (self.folder / "report.html").unlink(missing_ok=True)
        self._write_record("finished")

    def _write_record(self, status: str, error: str | None = None) -> None:
        self._lock.check()
        self._record |= {"status": status, "error": error}
        formats.write_record(self.folder / "run.json", self._record)

    def mark(self, status: str, error: str | None = None) -> None:
        """Records why a claimed run stopped short. It asks nothing of other hosts."""
        if self._record and self._record["status"] != "finished":
            self._write_record(status, error)

    def release(self) -> None:
        self._lock.release()

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
