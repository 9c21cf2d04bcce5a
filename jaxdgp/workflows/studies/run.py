"""`jaxdgp.run_study`: makes a study's runs, selects among trials, and writes the report."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import NamedTuple

from ml_collections import ConfigDict

from jaxdgp.errors import InputError, RunFailed
from jaxdgp.progress import progress
from jaxdgp.results.frames import Summary
from jaxdgp.results.rows import SummaryRow, read_summary
from jaxdgp.storage import files
from jaxdgp.training.runtime import hosts
from jaxdgp.workflows.fleets.folder import execute_fleets
from jaxdgp.workflows.runs.folder import is_finished
from jaxdgp.workflows.runs.jobs import execute
from jaxdgp.workflows.runs.run import Job
from jaxdgp.workflows.studies.gather import read_runs, read_status
from jaxdgp.workflows.studies.redraw import report_study
from jaxdgp.workflows.studies.study import Study
from jaxdgp.workflows.studies.worker import Crew
from jaxdgp.workflows.studies.workers import check_workers, run_workers, usual_workers

_LOG = logging.getLogger(__name__)
_BROKEN = ("failed", "damaged")


class Outcome(NamedTuple):
    """What one worker leaves: the summary of all runs so far, and its own failures by run."""

    summary: list[SummaryRow]
    report: files.Path
    errors: dict[str, str]

    def raise_failures(self) -> None:
        if self.errors:
            lines = "".join(f"\n  {name}: {error}" for name, error in self.errors.items())
            count = "1 run" if len(self.errors) == 1 else f"{len(self.errors)} runs"
            raise RunFailed(f"{count} failed. The report has the others.{lines}")


def run_study(
    config: ConfigDict, workdir: files.PathLike, *, shard: tuple[int, int] = (0, 1)
) -> Summary:
    """Trains and attacks every run of a study, and writes its report. Calling it again resumes.

    Args:
      config: from `jaxdgp.get_study_config`.
      workdir: the study's folder, on a disk or ``gs://...``.
      shard: ``(i, n)`` makes only the i-th of n shares of the runs. Count from 0 or from 1.

    Returns:
      A list of the rows of ``summary.csv``, as named tuples. It has ``to_frame()``.

    Raises:
      InputError: before any training, for a config, data or folder that cannot be used.
      RunFailed: if any run failed, after the others are done and the report is written.
      Interrupted: after SIGTERM or Ctrl-C, with progress saved.
    """
    check_shard(shard)
    outcome = run_share(Study(config, workdir), shard)
    outcome.raise_failures()
    return Summary(outcome.summary)


def check_shard(shard: tuple[int, int]) -> None:
    index, count = shard
    if not 0 <= index <= count or count < 1:
        raise InputError(
            f"There is no shard {index}/{count}. "
            "For N workers, give I/N with I from 0 to N - 1, or from 1 to N."
        )


def share(study: Study, shard: tuple[int, int]) -> list[Job]:
    """One worker's jobs. Shard N of N is shard 0, so job arrays may count from either."""
    index, count = shard
    jobs = list(study.jobs.values())
    if study.config.fleet:
        # Each worker takes some pairs of every fleet, and they take turns at the odd ones.
        shards = (((index + place) % count, count) for place in range(len(jobs)))
        return [dataclasses.replace(job, shard=next(shards)) for job in jobs]
    return jobs[index % count :: count]


def run_share(
    study: Study, shard: tuple[int, int], workers: int | None = 1, crew: Crew | None = None
) -> Outcome:
    """Makes a share of the runs, and reports on all that are there.

    ``workers`` processes make them; with None, as many as suit the machine. They come from
    ``crew``, if one was started ahead.
    """
    check_workers(workers)
    study.save()
    for note in study.record.notes:
        _LOG.info("%s", note)
    jobs = share(study, shard)
    if (count := workers or usual_workers(jobs)) > 1 and needing_work(jobs):
        run_workers(study.folder, jobs, shard, count, crew)
    elif crew:
        crew.close()
    errors = work(jobs, "fleets" if study.config.fleet else "runs")
    _attack_selected(study, errors)
    study.adopt_earlier_runs()
    study.save()
    if advice := study.record.advice:
        _LOG.info("%s", advice)

    def write() -> tuple[list[SummaryRow], dict[str, str]]:
        statuses = report_study(study.folder)
        # A run that was damaged after this worker passed it is a failure too.
        own = ((job.name, statuses.get(job.name)) for job in share(study, shard))
        failed = {name: str(each.error) for name, each in own if each and each.status in _BROKEN}
        return read_summary(study.folder / "summary.csv"), failed

    rows, failed = hosts.from_leader(write)
    return Outcome(
        [SummaryRow(*row) for row in rows], study.folder / "report.html", failed | errors
    )


def needing_work(jobs: Sequence[Job]) -> list[str]:
    """The names of the jobs whose folders do not yet hold what they ask for."""
    return hosts.from_leader(lambda: [job.name for job in jobs if not _is_done(job)])


def _is_done(job: Job) -> bool:
    # A damaged folder stands as failed, and is not read further.
    readable = read_status(job.folder).status == "finished"
    return readable and is_finished(job.folder, job.evaluation, job.attack)


def work(jobs: Sequence[Job], what: str) -> dict[str, str]:
    """Executes jobs, and returns the errors of those that failed."""
    left, errors = set(needing_work(jobs)), {}
    total = len(left)
    if jobs:
        _LOG.info("%s: %d to do, %d done before.", what.capitalize(), total, len(jobs) - total)
    with progress("Study", total, "run") as advance:
        while jobs:
            busy, worked = [], False
            for job, status, error, _ in (execute_fleets if jobs[0].fleet else execute)(jobs):
                # A busy run is another worker's to end, and so no longer ahead of this one.
                if job.name in left:
                    left.remove(job.name)
                    advance(1)
                if status == "busy":
                    busy.append(job)
                    continue
                if status == "failed":
                    errors[job.name] = str(error)
                    _LOG.warning("%s failed, and the study goes on: %s", job.name, error)
                elif status == "finished":
                    _LOG.info("[%d/%d] %s", total - len(left), total, job.name)
                worked |= status != "skipped"
            # While this worker was at work, the holder of a busy run may have died.
            jobs = busy if worked else []
            if busy and not worked:
                _LOG.info("Left to other workers: %s.", ", ".join(job.name for job in busy))
    return errors


def _attack_selected(study: Study, errors: dict[str, str]) -> None:
    """Attacks the selected trial of each search that is complete, whoever made its runs."""
    record = study.record
    if not record.has_search:
        return

    def cut_short() -> list[str]:
        # Finished once, and then claimed again for its attacks by a worker that may have died.
        return [
            name
            for name, job in study.jobs.items()
            if read_status(job.folder).status not in ("finished", "failed", "missing")
            and (job.folder / "results.csv").exists()
        ]

    def selected() -> list[str]:
        found = read_runs(study.folder, record)
        ended = {n for n, each in found.statuses.items() if each.status in ("finished", *_BROKEN)}
        return [
            choice.selected.name
            for choice in found.choices
            if choice.selected
            and not found.statuses[choice.selected.name].attacked
            and all(run.name in ended or run.name in errors for run in choice.runs)
        ]

    errors |= work([study.jobs[name] for name in hosts.from_leader(cut_short)], "runs cut short")
    tried: set[str] = set()
    # A trial that fails under attack gives way to the next best.
    while names := set(hosts.from_leader(selected)) - tried:
        tried |= names
        jobs = [dataclasses.replace(j, attack=True) for j in study.jobs.values() if j.name in names]
        errors |= work(jobs, "attacks on selected trials")
