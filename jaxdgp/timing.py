"""Times pieces of work in turn, so that a machine's drift falls on all of them alike."""

import dataclasses
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

# Does some work, waits for the device, and returns how many units of work that was.
Work = Callable[[], float]

# One line of a benchmark's results, as JSON values.
Row = dict[str, Any]

_SECONDS_A_REPEAT = 0.3
# A thread pool spins for a while after its work, and would slow whoever comes next.
_SECONDS_BETWEEN_TURNS = 0.02


@dataclasses.dataclass(frozen=True, eq=False)
class Timing:
    """The seconds that a unit of work took, in each repeat."""

    seconds: np.ndarray

    @property
    def median(self) -> float:
        return float(np.median(self.seconds))

    def per(self, units: float) -> "Timing":
        """The timing of one of ``units`` equal parts."""
        return Timing(self.seconds / units)


def spread(name: str, values: np.ndarray) -> Row:
    """The median of ``values`` under ``name``, and their range."""
    figures = {name: np.median(values), f"{name}_min": values.min(), f"{name}_max": values.max()}
    return {key: float(value) for key, value in figures.items()}


def speed_against(ours: Timing, other: Timing) -> Row:
    """How many times as fast as ``other``, taken within each repeat."""
    return spread("speed", other.seconds / ours.seconds)


def alternate(
    works: Mapping[str, Work],
    repeats: int,
    turns: int = 1,
    ready: Callable[[], object] = lambda: None,
) -> dict[str, Timing]:
    """Times each work ``repeats`` times, in turn, after a call that is not timed.

    A repeat is the median of ``turns`` shorter turns. Telling works a few percent apart on a shared
    machine takes turns that are shorter than its drift. ``ready`` is called before each.
    """
    for work in works.values():
        work()
    seconds = np.empty((repeats, turns, len(works)))
    for repeat, turn in np.ndindex(repeats, turns):
        for at, work in enumerate(works.values()):
            ready()
            seconds[repeat, turn, at] = _turn(work, _SECONDS_A_REPEAT / turns)
    return dict(zip(works, map(Timing, np.median(seconds, 1).T), strict=True))


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _turn(work: Work, least: float) -> float:
    time.sleep(_SECONDS_BETWEEN_TURNS)
    started, units = time.perf_counter(), 0.0
    elapsed = -math.inf
    while elapsed < least:
        units += work()
        elapsed = time.perf_counter() - started
    return elapsed / units
