"""Makes runs: checks them all, trains them in groups, and keeps one's failure from the others."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from ml_collections import ConfigDict

from jaxdgp.config.given import flatten
from jaxdgp.data.load import describe
from jaxdgp.errors import InputError, RunFailed
from jaxdgp.evaluation.trial import try_attacks
from jaxdgp.registry import short_name
from jaxdgp.storage import files
from jaxdgp.training.layout import can_join, make_layout, runs_at_once
from jaxdgp.training.loop import train_together
from jaxdgp.training.runtime import hosts
from jaxdgp.training.runtime.cache import enable_compilation_cache
from jaxdgp.workflows.runs.notes import once_for_all_methods, setting_notes
from jaxdgp.workflows.runs.queries import check_queries
from jaxdgp.workflows.runs.references import reference_setups, usual_references
from jaxdgp.workflows.runs.run import Job, Run
from jaxdgp.workflows.runs.saver import FolderSaver

_LOG = logging.getLogger(__name__)
_T = TypeVar("_T")


class Outcome(NamedTuple):
    """How a job ended: ``finished``, ``skipped``, ``busy``, or ``failed`` with an ``error``."""

    job: Job
    status: str
    error: str | None = None
    cause: Exception | None = None


class Checked(NamedTuple):
    """Whether a job has nothing left to do, and why its data cannot be read as it was, if so."""

    finished: bool
    misread: str


def make_job(name: str, config: ConfigDict, folder: files.Path, **rest: Any) -> Job:
    """The job of a resolved config, with the number of references settled."""
    job = Job(name, config, folder, **rest)
    if config.attacks.reference_models is None:
        config.attacks.reference_models = usual_references(_everywhere(job.setup))
    return job


def check(jobs: Sequence[Job]) -> list[Checked]:
    """Raises the `InputError` that any job would meet, and says what data was found."""
    enable_compilation_cache()
    notes: list[tuple[str, str]] = []
    found = []
    for index, job in enumerate(jobs):
        run = _everywhere(Run, job)
        if index == 0:
            _LOG.info("%s", describe(run.dataset))
        shared = flatten({name: job.config[name] for name in ("parallel", "checkpoint")})
        hosts.require_same(
            {**run.identity, **run.evaluation, **shared, "the number of runs": len(jobs)}
        )
        found.append(Checked(*run.standing()))
        if found[-1].finished:
            continue
        setup = _everywhere(getattr, run, "setup")
        notes += [(short_name(job.config.method.name), note) for note in setting_notes(setup)]
        make_layout(setup, 1)
        reference_setups(setup)
        check_queries(setup, bool(job.fleet) or not job.attack)
        try_attacks(run.dataset, job.config.attacks, bool(job.fleet))
    for warning in once_for_all_methods(notes) if hosts.is_leader() else ():
        _LOG.warning("%s", warning)
    if any(each.misread for each in found):
        _LOG.warning(
            "The data is no longer read as it was for these results, which stand as they are. "
            "For today's reading, choose another --workdir."
        )
    return found


def _everywhere(load: Callable[..., _T], *arguments: Any) -> _T:
    """A host that cannot load a job must tell the others, or they would wait for it."""
    try:
        loaded = load(*arguments)
    except InputError:
        hosts.largest(True)
        raise
    if hosts.largest(False) != (False,):
        raise InputError("Another host refused its config or its data. Its own message says why.")
    return loaded


def execute(jobs: Sequence[Job]) -> Iterator[Outcome]:
    """Makes the runs that are not finished, and yields each job's outcome as it is known."""
    enable_compilation_cache()
    pending = list(jobs)
    while pending:
        with contextlib.ExitStack() as locks:
            group: list[Run] = []
            yield from _claim_group(pending, group, locks)
            try:
                yield from _make(group)
            except KeyboardInterrupt:
                for run in group:
                    run.mark("interrupted")
                raise


def _claim_group(
    pending: list[Job], group: list[Run], locks: contextlib.ExitStack
) -> Iterator[Outcome]:
    """Moves into ``group`` the first job that needs work, and those that can train with it."""
    while True:
        asked: list[Run] = []
        for job in list(pending):
            if len(group) + len(asked) == (runs_at_once(group[0].setup) if group else 1):
                break
            if group and job.config.method.name != group[0].job.config.method.name:
                continue
            try:
                run = Run(job)
                if group and not can_join(group[0].setup, run.setup):
                    continue
                locks.enter_context(run)
                run.request()
                asked.append(run)
            except (InputError, RunFailed) as error:
                yield Outcome(job, "failed", str(error), error)
            pending.remove(job)
        if not asked:
            return
        for run in asked:
            yield from _claim(run, group)


def _claim(run: Run, group: list[Run]) -> Iterator[Outcome]:
    try:
        status = run.claim()
    except (InputError, RunFailed) as error:
        yield Outcome(run.job, "failed", str(error), error)
        return
    if status == "claimed":
        group.append(run)
    else:
        run.release()
        yield Outcome(run.job, status)


def _make(group: Sequence[Run]) -> Iterator[Outcome]:
    if not group:
        return
    try:
        savers = _train(group)
    except Exception as error:
        yield from [failed(run, error) for run in group]
        return
    for run, saver in zip(group, savers, strict=True):
        try:
            if saver.run.error:
                hosts.from_leader(saver.write_history)
                raise RunFailed(saver.run.error)
            run.finish(saver.run)
        except Exception as error:
            yield failed(run, error)
        else:
            yield Outcome(run.job, "finished")


def _train(group: Sequence[Run]) -> list[FolderSaver]:
    savers = [run.resume() for run in group]
    training = []
    for run, saver in zip(group, savers, strict=True):
        state = saver.run
        if not state.done:
            training.append(run)
            if saver.resumed:
                phase = run.setup.phases[state.phase].name
                _LOG.info("%s resumes at step %d of '%s'.", run.job.name, state.step, phase)
    layout, started = make_layout(group[0].setup, len(group)), time.monotonic()
    title = group[0].job.name + (f" and {len(group) - 1} more" if len(group) > 1 else "")
    try:
        train_together(savers, layout, title)
    finally:
        for run in training:
            run.note_training(layout, len(group), time.monotonic() - started)
    return savers


def failed(run: Run, error: Exception) -> Outcome:
    """Records an error in a claimed run's folder. One that ends the whole job is raised again."""
    if hosts.is_lost_host(error):
        run.mark("interrupted")
        raise error
    message = str(error)
    if not isinstance(error, InputError | RunFailed):
        message = f"{type(error).__name__}: {error}"
        _LOG.error("%s failed:", run.job.name, exc_info=error)
    # On a full disk even this note may not fit; the outcome still tells.
    with contextlib.suppress(RunFailed):
        run.mark("failed", message)
    return Outcome(run.job, "failed", message, error)
