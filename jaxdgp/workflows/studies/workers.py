"""Spreads a study over a CPU's cores: a process on each, and each takes the next free model.

The workers say nothing. Whatever they leave undone or failed, the study then meets for itself.
"""

import contextlib
import logging
import os
import subprocess
from collections.abc import Iterator, Sequence

import jax
import psutil

from jaxdgp import cores
from jaxdgp.errors import InputError
from jaxdgp.models.nn.classifier import is_small
from jaxdgp.progress import progress
from jaxdgp.storage import files
from jaxdgp.workflows.runs.run import Job
from jaxdgp.workflows.studies.gather import read_status
from jaxdgp.workflows.studies.worker import Crew

_LOG = logging.getLogger(__name__)
# Starting a worker costs about as much as training this many of the smallest models.
_MODELS_A_WORKER = 4
# A worker holds the data as this process does, and its compiled programs besides.
_MEMORY_FACTOR = 3


def _on_one_cpu() -> bool:
    return jax.default_backend() == "cpu" and jax.device_count() == 1


def check_workers(workers: int | None) -> None:
    if (workers or 1) > 1 and not _on_one_cpu():
        raise InputError(
            "--workers shares the cores of one CPU. A study spreads over devices and hosts by "
            "itself, so leave the flag out."
        )


def _models(jobs: Sequence[Job]) -> tuple[int, int]:
    """How many are trained, and how many are wanted."""
    trained = sum(
        sum(entry.suffix == ".npz" for entry in files.entries(job.folder / "models"))
        if job.fleet
        else read_status(job.folder).status == "finished"
        for job in jobs
    )
    return trained, sum(job.fleet or 1 for job in jobs)


def usual_workers(jobs: Sequence[Job]) -> int:
    """One for each core that fleets of small models can keep busy, as far as memory allows."""
    if not jobs or not jobs[0].fleet or not _on_one_cpu() or "PJRT_NPROC" in os.environ:
        return 1
    setups = (job.setup() for job in jobs)
    if not all(is_small(each.model) or each.phases[-1].fit for each in setups):
        return 1
    trained, wanted = _models(jobs)
    room = psutil.virtual_memory().available // psutil.Process().memory_info().rss
    return min(cores.count(), (wanted - trained) // _MODELS_A_WORKER, room // _MEMORY_FACTOR)


def run_workers(
    folder: files.Path, jobs: Sequence[Job], shard: tuple[int, int], count: int, crew: Crew | None
) -> None:
    """Returns when ``count`` workers have ended. The study's config must be in its folder."""
    trained, wanted = _models(jobs)
    _LOG.info("Training %d models in %d processes.", wanted - trained, count)
    with (
        at_work(folder, jobs, shard, count, crew) as workers,
        progress("Study", wanted, "model", trained) as advance,
    ):
        while workers and workers.process.poll() is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                workers.process.wait(1)
            before, (trained, _) = trained, _models(jobs)
            advance(trained - before)


@contextlib.contextmanager
def at_work(
    folder: files.Path,
    jobs: Sequence[Job],
    shard: tuple[int, int],
    count: int,
    crew: Crew | None = None,
) -> Iterator[Crew | None]:
    """Starts ``count`` workers. Any that are still at work on leaving save and end."""
    # Frozen features are computed once, on all cores, and the workers find them cached.
    for job in {job.config.model.to_json(): job for job in jobs}.values():
        _ = job.setup().dataset
    if count < 1:
        yield None
        return
    with contextlib.closing(crew or Crew()) as crew:
        crew.begin(str(folder), shard, count)
        yield crew
