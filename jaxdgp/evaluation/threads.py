"""Spreads the attacks' work over a CPU's cores. NumPy, XLA and its compiler all let others run."""

import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from jaxdgp import cores
from jaxdgp.models.nn import ops

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# Each holds a copy of its evidence, and more would wait for Python's lock.
_MOST_THREADS = 4


def in_threads(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> Iterator[_Result]:
    """`map`, with a thread for each core."""
    if (count := min(cores.threads(), len(items), _MOST_THREADS)) < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(count) as pool:
        yield from pool.map(functools.partial(_on_path, ops.force_path.value, function), items)


def started(function: Callable[..., _Result], *arguments: Any) -> Callable[[], _Result]:
    """Calls a function beside the caller. What it returns waits for the result."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(_on_path, ops.force_path.value, function, *arguments)
    pool.shutdown(wait=False)
    return future.result


def _on_path(path: str | None, function: Callable[..., _Result], *arguments: Any) -> _Result:
    with ops.force_path(path):
        return function(*arguments)
