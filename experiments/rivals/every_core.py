"""Times work with a process on every core, all doing the same thing at the same time."""

import multiprocessing
import pkgutil
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

from jaxdgp import cores
from jaxdgp.timing import Timing, Work, alternate


def on_every_core(
    make: Callable[..., Mapping[str, Work]], arguments: tuple[Any, ...], repeats: int
) -> dict[str, Timing]:
    """The seconds that the whole machine takes for a unit of each of ``make``'s works."""
    count, context = cores.count(), multiprocessing.get_context("spawn")
    # By name, so that a process has its core before it imports a library that starts threads.
    name = f"{make.__module__}:{make.__name__}"
    with context.Manager() as manager, ProcessPoolExecutor(count, context) as pool:
        barrier = manager.Barrier(count)
        started = [
            pool.submit(_on_one_core, core, barrier, name, arguments, repeats)
            for core in range(count)
        ]
        # A process that fails lets the others go, so its own error is the one to raise.
        started.sort(key=lambda each: "Barrier" in repr(each.exception()))
        found = [each.result() for each in started]
    rates = {work: np.sum([1 / each[work].seconds for each in found], 0) for work in found[0]}
    return {work: Timing(1 / rate) for work, rate in rates.items()}


def _on_one_core(
    core: int, barrier: Any, name: str, arguments: tuple[Any, ...], repeats: int
) -> dict[str, Timing]:
    cores.take_one(core)
    try:
        return alternate(pkgutil.resolve_name(name)(*arguments), repeats, ready=barrier.wait)
    except Exception:
        barrier.abort()
        raise
