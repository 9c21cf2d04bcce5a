"""A fleet in a run's folder, with ``models/N.npz`` in place of checkpoints and predictions.

Each model has a lock of its own, so any number of workers can train one fleet. The worker that
finds all of the models there attacks them.
"""

import contextlib
import json
import time
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from jaxdgp.errors import InputError, RunFailed
from jaxdgp.evaluation.fleets.attack import attack_fleet
from jaxdgp.evaluation.fleets.fleet import Fleet, FleetModel, Pool
from jaxdgp.evaluation.predictions import row_arrays
from jaxdgp.progress import progress
from jaxdgp.reports.study.notes import merge_seeds
from jaxdgp.storage import files
from jaxdgp.storage.digests import RISKS, ROWS
from jaxdgp.storage.locks import lock_for
from jaxdgp.storage.tables import write_columns
from jaxdgp.training.layout import groups_of, make_layout, runs_at_once
from jaxdgp.training.loop import train_together
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.runtime import hosts
from jaxdgp.training.runtime.cache import enable_compilation_cache
from jaxdgp.types import Errors, Measure
from jaxdgp.workflows.fleets.training import keep, model_setups
from jaxdgp.workflows.runs.extra_models import UntilDone, is_whole, store
from jaxdgp.workflows.runs.folder import write_history
from jaxdgp.workflows.runs.jobs import Outcome, failed
from jaxdgp.workflows.runs.notes import setting_notes
from jaxdgp.workflows.runs.queries import queries
from jaxdgp.workflows.runs.run import Job, Run

_ARRAYS = ("logits", "half", "member")


def execute_fleets(jobs: Sequence[Job]) -> Iterator[Outcome]:
    """As `execute` does for runs. A fleet is ``busy`` while other workers owe it models."""
    enable_compilation_cache()
    for job in jobs:
        try:
            yield _make(job)
        except (InputError, RunFailed) as error:
            yield Outcome(job, "failed", str(error), error)


@contextlib.contextmanager
def _claimed(job: Job) -> Iterator[tuple[Run, str]]:
    run = Run(job)
    try:
        yield run, run.claim()
    finally:
        run.release()


def _make(job: Job) -> Outcome:
    # The claim records what is being trained, so that no other config can add to these models.
    with _claimed(job) as (begun, status):
        if status == "skipped":
            return Outcome(job, status)
    started, error = time.monotonic(), None
    try:
        _train(job, begun.setup)
    except KeyboardInterrupt:
        with contextlib.suppress(RunFailed):
            begun.mark("interrupted")
        raise
    except Exception as caught:
        if hosts.is_lost_host(caught):
            raise
        error = caught
    waits = job.trains_only or hosts.from_leader(
        lambda: _missing(job, begun.setup, range(job.fleet))
    )
    if waits and not error:
        return Outcome(job, "busy")
    with _claimed(job) as (run, status):
        if error:
            return failed(run, error)
        if status != "claimed":
            return Outcome(job, status)
        runs = min(runs_at_once(run.setup), job.fleet)
        run.note_training(make_layout(run.setup, runs), runs, time.monotonic() - started)
        try:
            hosts.from_leader(lambda: _finish(run))
        except Exception as caught:
            return failed(run, caught)
    return Outcome(job, "finished")


def _path(folder: files.Path, index: int) -> files.Path:
    return folder / "models" / f"{index}.npz"


def _missing(job: Job, setup: RunSetup, indices: Sequence[int]) -> list[int]:
    wanted = queries(setup).values()
    return [at for at in indices if not is_whole(job.folder, _path(job.folder, at), wanted)]


def _train(job: Job, setup: RunSetup) -> None:
    """Trains the models of this worker's share that are missing, and that nobody else holds."""
    share, shares = job.shard
    own = [index for index in range(job.fleet) if index // 2 % shares == share]
    if not (wanted := hosts.from_leader(lambda: _missing(job, setup, own))):
        return
    pool = Pool.of(setup.dataset, job.config.data.seed)
    indices = dict(zip(model_setups(setup, wanted), wanted, strict=True))
    hosts.from_leader(lambda: str(files.make_workdir(job.folder / "models")))
    with progress(job.name, len(wanted), "model") as advance:
        for group in groups_of(sorted(indices, key=lambda each: each.lengths[-1].steps)):
            with contextlib.ExitStack() as held:
                savers = _claim_models(job, {indices[each]: each for each in group}, held)
                _train_group(job, savers, pool)
            advance(len(group))


def _claim_models(
    job: Job, setups: dict[int, RunSetup], held: contextlib.ExitStack
) -> dict[int, UntilDone]:
    folder = job.folder
    locks = {index: lock_for(folder / "models", f".{index}.lock") for index in setups}

    def claim() -> list[int]:
        for lock in locks.values():
            held.callback(lock.release)
            lock.request()
        # Another worker may have finished some in the meantime.
        free = [index for index, lock in locks.items() if lock.acquire()]
        return _missing(job, setups[min(setups)], free)

    return {
        index: UntilDone(setups[index], _path(folder, index).with_suffix(""), locks[index])
        for index in hosts.from_leader(claim)
    }


def _train_group(job: Job, savers: dict[int, UntilDone], pool: Pool) -> None:
    if not savers:
        return
    first = min(savers)
    layout = make_layout(savers[first].run.setup, len(savers))
    train_together(list(savers.values()), layout, f"{job.name}, model {first + 1} of {job.fleet}")
    for index, saver in savers.items():
        if not saver.run.error:
            store(_path(job.folder, index), _to_arrays(keep(saver.run, pool), saver.run.setup))
    for index, saver in savers.items():
        if saver.run.error:
            raise RunFailed(f"Model {index} of the fleet failed. {saver.run.error}")


def _to_arrays(model: FleetModel, setup: RunSetup) -> dict[str, np.ndarray]:
    rest = json.dumps([model.measures, model.notes, model.history], default=float).encode()
    signals = {array: model.signals[name] for name, array in queries(setup).items()}
    outputs = {name: getattr(model, name) for name in _ARRAYS}
    return outputs | signals | {"rest": np.frombuffer(rest, np.uint8)}


def read_model(folder: files.Path, index: int, asked: Mapping[str, str] = {}) -> FleetModel:
    """``asked`` names the signals to read, as `queries` gives them."""
    arrays = files.read_arrays(_path(folder, index))
    rows, notes, history = json.loads(arrays["rest"].tobytes())
    measures = [Measure(*row[:5], row[5] and Errors(*row[5])) for row in rows]  # type: ignore[call-arg]
    signals = {name: arrays[array] for name, array in asked.items()}
    outputs = arrays["logits"], arrays["half"], arrays["member"]
    return FleetModel(*outputs, measures, notes, history, signals)


def _finish(run: Run) -> None:
    job, started = run.job, time.monotonic()
    asked = queries(run.setup)
    models = [read_model(run.folder, index, asked) for index in range(job.fleet)]
    fleet = Fleet(pool=Pool.of(run.dataset, job.config.data.seed), models=models)
    files.write_arrays(run.folder / ROWS, row_arrays(fleet.pool.rows))
    found = attack_fleet(fleet, job.config.attacks)
    by_seed = {at: [*each.measures, *found.measures[at]] for at, each in enumerate(models)}
    run.write_measures(by_seed, found.curves, found.left_out)
    write_history(run.folder, models[0].history)
    if found.risks:
        write_columns(run.folder / RISKS, found.risks.columns)
    pool = np.count_nonzero(models[0].half | models[1].half)
    notes = [
        *run.dataset.notes,
        f"Each model of a fleet trained on about {pool // 2:,} rows: half of the sources' training "
        f"and test rows. An ordinary run trains on {len(run.setup.rows):,}.",
        *merge_seeds([each.notes for each in models], counted_as="models"),
        *merge_seeds(found.notes),
        *setting_notes(run.setup),
    ]
    run.conclude(notes, started, mostly_found=found.risks and found.risks.mostly_found)
