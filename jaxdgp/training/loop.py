"""The one training loop. It knows phases, and no method by name."""

import contextlib
import functools
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import jax

from jaxdgp.errors import Interrupted, RunFailed
from jaxdgp.progress import progress
from jaxdgp.training.feed import Feed
from jaxdgp.training.layout import Layout, make_layout
from jaxdgp.training.run_group import RunGroup
from jaxdgp.training.run_state import RunState
from jaxdgp.training.runtime import hosts, signals

_LOG = logging.getLogger(__name__)
# A program's first call raises the first, and later calls the second.
_DEVICE_FAULTS = (jax.errors.JaxRuntimeError, ValueError)


class Saver(Protocol):
    """Whoever stores a run's progress."""

    run: RunState

    def paused(self) -> None: ...

    def save(self) -> None:
        """Starts a checkpoint. The last one, of a run that is done, holds the kept model."""

    def wait(self) -> None:
        """Returns once every checkpoint is whole."""


class InMemory:
    """A saver that stores nothing."""

    def __init__(self, run: RunState) -> None:
        self.run = run

    def paused(self) -> None: ...

    def save(self) -> None: ...

    def wait(self) -> None: ...


class Watch(NamedTuple):
    """Steps within the last phase, at each of which the runs are shown to ``look``."""

    steps: Sequence[int]
    look: Callable[[Sequence[RunState]], None]


class _Alarm:
    """Says when to checkpoint and when to stop, with the same answer on every host."""

    def __init__(self, seconds: float, signal: Callable[[], int]) -> None:
        self._seconds, self._signal = seconds, signal
        self.signal = 0
        self.reset()

    def reset(self) -> None:
        self._due = time.monotonic() + self._seconds
        self.ringing = False

    def poll(self) -> bool:
        self.signal, late = hosts.largest(self._signal(), time.monotonic() >= self._due)
        self.ringing = bool(self.signal or late)
        return self.ringing


def train_together(
    savers: Sequence[Saver], layout: Layout, title: str, watch: Watch | None = None
) -> None:
    """Trains until each run is done or has an error. A signal saves all, and raises.

    Runs that do not fit on the devices together go on in two halves.
    """
    try:
        _train_group(savers, layout, title, watch)
        return
    except _DEVICE_FAULTS as error:
        if not any(words in str(error) for words in ("RESOURCE_EXHAUSTED", "Out of memory")):
            raise
        if len(savers) == 1:
            raise RunFailed(
                "One run does not fit in a device's memory. Lower train.batch_size or "
                "parallel.data_memory_mb, set model.dtype=bfloat16, or use more devices."
            ) from error
    # Not in the handler, where the error would hold on to the group's arrays.
    middle = len(savers) // 2
    _LOG.warning(
        "%d runs at once do not fit in memory, so they go on in two halves. "
        "parallel.runs_at_once=%d would spare the attempt.",
        len(savers),
        middle,
    )
    for half in (savers[:middle], savers[middle:]):
        train_together(half, make_layout(half[0].run.setup, len(half)), title, watch)


def _train_group(savers: Sequence[Saver], layout: Layout, title: str, watch: Watch | None) -> None:
    """Runs that resume at different steps catch up with each other first.

    Their places in the program are the same either way, so the result is too.
    """
    runs = [saver.run for saver in savers]
    if all(run.done for run in runs):
        return
    setup = runs[0].setup
    feed = functools.cache(lambda: Feed([run.setup for run in runs], layout.mesh))
    sizes = [length.steps for length in setup.lengths]
    taken = sum(sum(sizes[: each.phase]) + each.step for each in runs) // len(runs)
    every = setup.config.checkpoint.every_steps
    with signals.deferred() as signal, progress(title, sum(sizes), "step", taken) as advance:
        alarm = _Alarm(setup.config.checkpoint.every_seconds, signal)
        while live := [k for k in savers if not k.run.done and k.run.error is None]:
            phase, step = min(saver.run.position for saver in live)
            level = [saver for saver in live if saver.run.position == (phase, step)]
            if setup.phases[phase].fit:
                level = level[:1]
                level[0].run.fit()
                alarm.poll()
            else:
                update = level[0].run.update()
                level = [saver for saver in level if saver.run.update() is update]
                ahead = [k.run.step for k in live if k.run.phase == phase and k.run.step > step]
                due = (step // every + 1) * every if every else sizes[phase]
                group = RunGroup([saver.run for saver in level], feed(), *layout)
                tick = advance if level == live else lambda _: None
                until = min(sizes[phase], due, *ahead)
                looks = watch.steps if watch and phase == len(sizes) - 1 else ()
                stop = min([until, *(each for each in looks if each > step)])
                with _undone_by_a_fault(group.runs):
                    _train_until(group, level, stop, alarm, tick)
                going = [run for run in group.runs if run.error is None and not run.done]
                if watch and going and going[0].step in looks:
                    watch.look(going)
                if stop < until and not alarm.ringing:
                    continue
            for saver in level:
                if saver.run.error is None:
                    saver.save()
            if alarm.signal:
                break
            alarm.reset()
        for saver in savers:
            saver.wait()
        (number,) = hosts.largest(signal())
    if number:
        raise Interrupted(number)


@contextlib.contextmanager
def _undone_by_a_fault(runs: Sequence[RunState]) -> Iterator[None]:
    """The weights that the devices held are lost with a fault, and so are the steps to them."""
    points = [run.undo_point() for run in runs]
    try:
        yield
    except _DEVICE_FAULTS:
        for undo in points:
            undo()
        raise


def _train_until(
    group: RunGroup,
    savers: Sequence[Saver],
    until: int,
    alarm: _Alarm,
    advance: Callable[[int], object],
) -> None:
    """Trains within one phase, up to a step, an alarm or an error."""
    while group.step < until and not alarm.ringing:
        stop = group.next_stop()
        for plan, loaded in group.stretches(min(until, stop)):
            group.dispatch(plan, loaded)
            advance(plan.labels.shape[1])
            if alarm.poll():
                break
        if group.step == stop:
            group.pause()
            for saver in savers:
                saver.paused()
        if any(run.error for run in group.runs):
            break
    group.hand_back()
