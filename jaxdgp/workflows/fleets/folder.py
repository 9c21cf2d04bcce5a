"""A fleet in a run's folder, with ``models/N.npz`` in place of checkpoints and predictions.

Each model has a lock of its own, so any number of workers can train one fleet. The worker that
finds all of the models there attacks them.
"""

import contextlib
import time
from collections.abc import Iterator, Sequence

import numpy as np

from jaxdgp.errors import InputError, RunFailed
from jaxdgp.evaluation.fleets.attack import attack_fleet, measure_snapshot
from jaxdgp.evaluation.fleets.fleet import Fleet, Pool
from jaxdgp.evaluation.predictions import row_arrays
from jaxdgp.progress import progress
from jaxdgp.results.metrics import HAS_PENALTY, STEP, Metric
from jaxdgp.results.notes import merge_seeds
from jaxdgp.storage import files
from jaxdgp.storage.digests import RISKS, ROWS
from jaxdgp.storage.locks import lock_for
from jaxdgp.storage.tables import write_columns
from jaxdgp.training.layout import groups_of, make_layout, runs_at_once
from jaxdgp.training.loop import Watch
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.runtime import hosts
from jaxdgp.training.runtime.cache import enable_compilation_cache
from jaxdgp.types import Measure
from jaxdgp.workflows.fleets.models import ModelFiles
from jaxdgp.workflows.fleets.training import model_setups
from jaxdgp.workflows.runs.extra_models import UntilDone, train_and_keep
from jaxdgp.workflows.runs.folder import write_history
from jaxdgp.workflows.runs.jobs import Outcome, failed
from jaxdgp.workflows.runs.notes import setting_notes
from jaxdgp.workflows.runs.run import Job, Run


def execute_fleets(jobs: Sequence[Job]) -> Iterator[Outcome]:
    """As `execute` does for runs. A fleet is ``busy`` while other workers owe it models."""
    enable_compilation_cache()
    for job in jobs:
        try:
            yield _make(job)
        except (InputError, RunFailed) as error:
            yield Outcome(job, "failed", str(error), error)


def _make(job: Job) -> Outcome:
    # The claim records what is being trained, so that no other config can add to these models.
    with Run(job) as begun:
        if begun.claim() == "skipped":
            return Outcome(job, "skipped")
    started, error = time.monotonic(), None
    stored = ModelFiles(job, begun.setup)
    try:
        # A model that resumed past a newly wanted snapshot needs a second training, from the start.
        for _ in range(2 if stored.steps else 1):
            _train(job, begun.setup, stored)
    except KeyboardInterrupt:
        with contextlib.suppress(RunFailed):
            begun.mark("interrupted")
        raise
    except Exception as caught:
        if hosts.is_lost_host(caught):
            raise
        error = caught
    waits = job.trains_only or hosts.from_leader(lambda: stored.missing(range(job.fleet)))
    if waits and not error:
        return Outcome(job, "busy")
    with Run(job) as run:
        status = run.claim()
        if error:
            return failed(run, error)
        if status != "claimed":
            return Outcome(job, status)
        runs = min(runs_at_once(run.setup), job.fleet)
        run.note_training(make_layout(run.setup, runs), runs, time.monotonic() - started)
        try:
            hosts.from_leader(lambda: _finish(run, stored))
        except Exception as caught:
            return failed(run, caught)
    return Outcome(job, "finished")


def _train(job: Job, setup: RunSetup, stored: ModelFiles) -> None:
    """Trains the models of this worker's share that are missing, and that nobody else holds."""
    share, shares = job.shard
    own = [index for index in range(job.fleet) if index // 2 % shares == share]
    if not (wanted := hosts.from_leader(lambda: stored.missing(own))):
        return
    pool = Pool.of(setup.dataset, job.config.data.seed)
    indices = dict(zip(model_setups(setup, wanted), wanted, strict=True))
    hosts.from_leader(lambda: str(files.make_workdir(job.folder / "models")))
    with progress(job.name, len(wanted), "model") as advance:
        for group in groups_of(sorted(indices, key=lambda each: each.lengths[-1].steps)):
            with contextlib.ExitStack() as held:
                savers = _claim_models(stored, {indices[each]: each for each in group}, held)
                _train_group(job, savers, pool, stored)
            advance(len(group))


def _claim_models(
    stored: ModelFiles, setups: dict[int, RunSetup], held: contextlib.ExitStack
) -> dict[int, UntilDone]:
    locks = {index: lock_for(stored.path(index).parent, f".{index}.lock") for index in setups}

    def claim() -> list[int]:
        for lock in locks.values():
            held.callback(lock.release)
            lock.request()
        # Another worker may have finished some in the meantime.
        return stored.missing(index for index, lock in locks.items() if lock.acquire())

    return {
        index: UntilDone(setups[index], stored.path(index).with_suffix(""), locks[index])
        for index in hosts.from_leader(claim)
    }


def _train_group(job: Job, savers: dict[int, UntilDone], pool: Pool, stored: ModelFiles) -> None:
    if not savers:
        return
    indices = {saver.run: index for index, saver in savers.items()}
    watch = Watch(stored.steps, lambda runs: stored.write_snapshots({indices[r]: r for r in runs}))
    title = f"{job.name}, model {min(savers) + 1} of {job.fleet}"
    train_and_keep(savers, "fleet", title, lambda runs: stored.write(runs, pool), watch)


def _finish(run: Run, stored: ModelFiles) -> None:
    job, started = run.job, time.monotonic()
    models = [stored.read(index) for index in range(job.fleet)]
    fleet = Fleet(pool=Pool.of(run.dataset, job.config.data.seed), models=models)
    files.write_arrays(run.folder / ROWS, row_arrays(fleet.pool.rows))
    found = attack_fleet(fleet, job.config.attacks)
    by_seed = {at: [*each.measures, *found.measures[at]] for at, each in enumerate(models)}
    for number, step in enumerate(stored.steps, 1):
        then = [stored.read_snapshot(at, step, each.half) for at, each in enumerate(models)]
        brief = measure_snapshot(Fleet(pool=fleet.pool, models=then), job.config.attacks)
        part = f"snapshot={number}"
        where = [Measure(STEP, step), Measure(HAS_PENALTY, float(step > stored.delay))]
        for at, own in enumerate(brief.measures):
            by_seed[at] += [each._replace(slice=part) for each in (*where, *own)]
        found.left_out |= {Metric(name, part): each for name, each in brief.left_out.items()}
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
