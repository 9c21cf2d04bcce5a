"""The process that a study's workers come from. It can import while the study is still loading."""

import contextlib
import dataclasses
import gc
import importlib
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator

from jaxdgp import cores
from jaxdgp.training.runtime import signals


class Crew:
    """Imports jaxdgp, waits for its orders, and lasts as long as its workers."""

    def __init__(self) -> None:
        path = os.pathsep.join(filter(None, sys.path))
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
            env={**os.environ, **cores.ONE_THREAD, "PYTHONPATH": path},
        )
        self._began = False

    def begin(self, folder: str, shard: tuple[int, int], count: int) -> None:
        # A config's file may have changed these two since the process started.
        orders = [dict(os.environ), list(filter(None, sys.path)), folder, shard, count]
        assert self.process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps(orders).encode() + b"\n")
        self._began = True

    def close(self) -> None:
        """Workers save and end when their input does."""
        if not self._began:
            self.process.kill()
        with self.process:
            pass


@contextlib.contextmanager
def standing_by(workers: int | None) -> Iterator[Crew | None]:
    """A crew, if a study with these ``--workers`` may turn out to need one."""
    if (workers or (1 if "PJRT_NPROC" in os.environ else cores.count())) == 1:
        yield None
        return
    with contextlib.closing(Crew()) as crew:
        yield crew


def _end_with_the_study() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _work(folder: str, shard: tuple[int, int], core: int, workers: int) -> None:
    cores.take_one(core)
    threading.Thread(target=_end_with_the_study, daemon=True).start()
    from jaxdgp.workflows.studies.config import get_study_config
    from jaxdgp.workflows.studies.run import share, work
    from jaxdgp.workflows.studies.study import Study

    with signals.raising():
        *jobs, last = share(Study(get_study_config(f"{folder}/config.json"), folder), shard)
        # By then the other cores are free, and the study's own process can use them all.
        work([*jobs, dataclasses.replace(last, trains_only=workers > 1)], "runs")


def _main() -> None:
    gc.set_threshold(50_000)  # As the command does.
    # Nothing may compute before the workers are forked: JAX's threads would not follow them.
    importlib.import_module("jaxdgp.workflows.studies.run")
    gc.freeze()
    environment, path, folder, shard, count = json.loads(sys.stdin.readline())
    os.environ.update(environment)
    # As in the command, no file in the current folder may stand in for an installed package.
    sys.path[:] = [*path, ""]
    start = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn").Process  # type: ignore[attr-defined]
    workers = [start(target=_work, args=(folder, shard, core, count)) for core in range(count)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


if __name__ == "__main__":
    _main()
