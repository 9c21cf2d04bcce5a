"""A CPU's cores, one process on each. A small model gains little from a second thread."""

import os

import joblib

ONE_THREAD = {"PJRT_NPROC": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def count() -> int:
    """The cores that this process may use, within any container's quota."""
    return joblib.cpu_count()


def threads() -> int:
    """How many pieces of work to compute at once: one a core, unless XLA was given fewer."""
    return int(os.environ.get("PJRT_NPROC") or count())


def take_one(index: int) -> None:
    """Holds this process to one thread on one core. Call it before any computation."""
    os.environ.update(ONE_THREAD)
    # Under a quota, other containers may have chosen the same cores.
    if hasattr(os, "sched_setaffinity") and len(allowed := os.sched_getaffinity(0)) == count():
        os.sched_setaffinity(0, {sorted(allowed)[index % len(allowed)]})
