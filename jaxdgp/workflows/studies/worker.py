"""One of `run_workers`' processes, whose arguments are ``FOLDER I N CORE WORKERS``."""

import dataclasses
import gc
import os
import signal
import sys
import threading

from jaxdgp import cores
from jaxdgp.training.runtime import signals


def _end_with_the_study() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def main(folder: str, index: str, count: str, core: str, workers: str) -> None:
    cores.take_one(int(core))
    gc.set_threshold(50_000)  # As the command does.
    threading.Thread(target=_end_with_the_study, daemon=True).start()
    # As in the command, no file in the current folder may stand in for an installed package.
    sys.path.append("")
    from jaxdgp.workflows.studies.config import get_study_config
    from jaxdgp.workflows.studies.run import share, work
    from jaxdgp.workflows.studies.study import Study

    with signals.raising():
        study = Study(get_study_config(f"{folder}/config.json"), folder)
        *jobs, last = share(study, (int(index), int(count)))
        # By then the other cores are free, and the study's own process can use them all.
        work([*jobs, dataclasses.replace(last, trains_only=int(workers) > 1)], "runs")


if __name__ == "__main__":
    main(*sys.argv[1:])
