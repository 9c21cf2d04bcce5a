"""The one training loop. It knows phases, and no method by name."""

import time
from collections.abc import Callable, Sequence
from typing import Protocol

from jaxdgp.errors import Interrupted
from jaxdgp.progress import progress
from jaxdgp.runtime import hosts, signals
from jaxdgp.training.cohort import Cohort
from jaxdgp.training.feed import Feed
from jaxdgp.training.layout import Layout, make_layout
from jaxdgp.training.recipe import Recipe
from jaxdgp.training.trainee import Trainee


class Keeper(Protocol):
    """Whoever stores a trainee's progress."""

    trainee: Trainee

    def epoch_ended(self) -> None: ...

    def save(self) -> None:
        """Starts a checkpoint. The last one, of a trainee that is done, holds the kept model."""

    def wait(self) -> None:
        """Returns once every checkpoint is whole."""


class InMemory:
    """A keeper that stores nothing."""

    def __init__(self, trainee: Trainee) -> None:
        self.trainee = trainee

    def epoch_ended(self) -> None: ...

    def save(self) -> None: ...

    def wait(self) -> None: ...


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


def train_together(keepers: Sequence[Keeper], layout: Layout, title: str) -> None:
    """Trains until each trainee is done or has an error. A signal saves all, and raises.

    Trainees that resume at different steps catch up with each other first. Their places in the
    program are the same either way, so the result is too.
    """
    trainees = [keeper.trainee for keeper in keepers]
    if all(trainee.done for trainee in trainees):
        return
    recipe = trainees[0].recipe
    feed = Feed([trainee.recipe for trainee in trainees], layout.mesh)
    sizes = [length.steps for length in recipe.lengths]
    taken = sum(sum(sizes[: each.phase]) + each.step for each in trainees) // len(trainees)
    every = recipe.config.checkpoint.every_steps
    with signals.deferred() as signal, progress(title, sum(sizes), "step", taken) as advance:
        alarm = _Alarm(recipe.config.checkpoint.every_seconds, signal)
        while live := [k for k in keepers if not k.trainee.done and k.trainee.error is None]:
            phase, step = min(keeper.trainee.position for keeper in live)
            level = [keeper for keeper in live if keeper.trainee.position == (phase, step)]
            ahead = [k.trainee.step for k in live if k.trainee.phase == phase and k not in level]
            until = min(
                sizes[phase], *ahead, (step // every + 1) * every if every else sizes[phase]
            )
            cohort = Cohort([keeper.trainee for keeper in level], feed, *layout)
            _train_until(cohort, level, until, alarm, advance if level == live else lambda _: None)
            for keeper in level:
                if keeper.trainee.error is None:
                    keeper.save()
            if alarm.signal:
                break
            alarm.reset()
        for keeper in keepers:
            keeper.wait()
        (number,) = hosts.largest(signal())
    if number:
        raise Interrupted(number)


def train_in_memory(recipes: Sequence[Recipe], title: str) -> list[Trainee]:
    """Trains recipes together, with no folder: after an interruption they start again."""
    keepers = [InMemory(Trainee(recipe)) for recipe in recipes]
    train_together(keepers, make_layout(recipes[0], len(recipes)), title)
    return [keeper.trainee for keeper in keepers]


def _train_until(
    cohort: Cohort,
    keepers: Sequence[Keeper],
    until: int,
    alarm: _Alarm,
    advance: Callable[[int], object],
) -> None:
    """Trains within one phase, up to a step, an alarm or an error."""
    per_epoch = cohort.length.steps_per_epoch
    while cohort.step < until and not alarm.ringing:
        epoch_end = min((cohort.step // per_epoch + 1) * per_epoch, cohort.length.steps)
        for plan, loaded in cohort.stretches(min(until, epoch_end)):
            cohort.dispatch(plan, loaded)
            advance(plan.labels.shape[1])
            if alarm.poll():
                break
        cohort.settle()
        if cohort.step == epoch_end:
            cohort.end_epoch()
            for keeper in keepers:
                keeper.epoch_ended()
        if any(trainee.error for trainee in cohort.trainees):
            break
    cohort.hand_back()
