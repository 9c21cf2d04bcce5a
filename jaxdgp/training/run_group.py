"""Runs that stand at the same step, while the devices hold their state."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jaxdgp.methods.phases.phase import Batch
from jaxdgp.models.nn import ops
from jaxdgp.training import best
from jaxdgp.training.feed import Feed
from jaxdgp.training.program import Metrics, get_program, steps_per_dispatch, work_of_a_step
from jaxdgp.training.run_state import RunState
from jaxdgp.training.runtime.mesh import RUNS, fetch, fetch_joined, in_order, place, sharding


def _stack(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.array(leaves), *trees)


def _slice(tree: Any, at: Any) -> Any:
    return jax.tree.map(lambda array: array[at], tree)


# Each dispatch's plan, and its metrics on the devices.
_Dispatches = list[tuple[Batch, Metrics]]
# The host asks how training goes after some seconds' work, which a small model may never reach.
_MOST_WORK_OWED, _MOST_STEPS_OWED = 2**42, 2**14


class RunGroup:
    """One program's worth of runs. Spare places repeat the first run, and are thrown away.

    Attributes:
      step: the steps dispatched in this phase. The runs learn of them later, by `hand_back` at
        the latest.
    """

    def __init__(self, runs: Sequence[RunState], feed: Feed, mesh: Mesh, width: int) -> None:
        self.runs, self.feed = runs, feed
        first = runs[0]
        self.step, self.length = first.step, first.length
        self.program = get_program(
            first.update(), mesh, width, first.setup.config.parallel.convolutions
        )
        self._places = [*range(len(runs)), *[0] * (width - len(runs))]
        self._setups = [runs[index].setup for index in self._places]
        by_run = sharding(mesh, RUNS)
        self.state = place(_stack([runs[index].state for index in self._places]), by_run)
        self.numbers = place(_stack([each.numbers(first.phase) for each in self._setups]), by_run)
        parameters = sum(leaf.size for leaf in jax.tree.leaves(first.state.params))
        self._validates_on_device = best.suits(runs)
        self._best: best.BestOnDevice | None = None
        self._needs_host = not self._validates_on_device or first.setup.phases[first.phase].refresh
        longest = self.length.steps_per_epoch if self._needs_host else self.length.steps
        self._room = steps_per_dispatch(first.setup, first.phase, parameters, longest)
        self._epoch: tuple[int, Any] = -1, None
        # What the runs have yet to hear of.
        self._owed: _Dispatches = []
        work = work_of_a_step(first.setup, first.phase, parameters) * self._room
        self._patience = min(_MOST_WORK_OWED // work, _MOST_STEPS_OWED // self._room)

    def next_stop(self) -> int:
        """The step at which to `pause`."""
        if self._needs_host:
            return self.length.next_stop(self.step)
        return min(self.step + self._room, self.length.steps)

    def _next_steps(self, step: int) -> Batch:
        """From ``step`` on, as many of its epoch's as a dispatch has room for."""
        epoch, first = divmod(step, self.length.steps_per_epoch)
        if self._epoch[0] != epoch:
            plans = [run.sample_epoch(step) for run in self.runs]
            self._epoch = epoch, _stack([plans[index] for index in self._places])
        return _slice(self._epoch[1], np.s_[:, first : first + self._room])

    def stretches(self, until: int) -> Iterator[tuple[Batch, Batch]]:
        """The steps up to ``until``: each dispatch's plan, and its arrays."""
        start = self.step
        while start < until:
            parts = [self._next_steps(start)]
            shape = parts[0].labels[:, 0].shape
            room = min(self._room, self.feed.most_steps(math.prod(shape)) or self._room)
            count, planned = min(room, until - start), parts[0].labels.shape[1]
            # A sampler may give another epoch larger batches.
            while planned < count:
                if (more := self._next_steps(start + planned)).labels[:, 0].shape != shape:
                    count = planned
                    break
                parts.append(more)
                planned += more.labels.shape[1]
            joined = jax.tree.map(lambda *arrays: np.concatenate(arrays, 1), *parts)
            steps = np.arange(room).clip(max=count - 1)
            padded = jax.tree.map(functools.partial(np.take, indices=steps, axis=1), joined)
            loaded = self.feed.load(self._setups, padded, self.program.step_shardings())
            yield _slice(padded, np.s_[:, :count]), loaded
            start += count

    def dispatch(self, plan: Batch, loaded: Batch) -> None:
        """Starts a stretch, and waits for the one before. Nothing comes back to the host."""
        count = plan.labels.shape[1]
        given = self.state, self.feed.store, loaded, np.int32(count), self.numbers
        if self._validates_on_device:
            placed = [self.runs[index] for index in self._places]
            self._best = self._best or best.BestOnDevice(placed, self.program)
            checks = self.length.validations(self.step, count)
            self.state, metrics = in_order(self._best.run(given, checks))
        else:
            self.state, metrics = in_order(self.program.run(*given))
        if self._owed:
            jax.block_until_ready(self._owed[-1][1])
        self._owed.append((plan, metrics))
        self.step += count

    def _settle(self, but: int = 0) -> None:
        """Tells the runs of all ``but`` the latest dispatches, and of the scores within them."""
        if not (done := self._owed[: len(self._owed) - but]):
            return
        del self._owed[: len(done)]
        plans, held = zip(*done, strict=True)
        held = fetch_joined(held) if self._best and ops.path() != "cpu" else fetch(held)
        for plan, metrics in zip(plans, held, strict=True):
            count, right = plan.labels.shape[1], metrics.pop(best.RIGHT, None)
            for index, run in enumerate(self.runs):
                checks = self.length.validations(run.step, count) if self._best else []
                for first, end in itertools.pairwise(sorted({0, *checks, count})):
                    if run.error is None:
                        run.advance(*_slice((plan, metrics), np.s_[index, first:end]))
                    if run.error is None and self._best and end in checks:
                        run.scored(float(right[index, end - 1] / self._best.rows[index]))

    def pause(self) -> None:
        """Does what is due at a `next_stop`."""
        if self._validates_on_device:
            self._pause_on_device()
            return
        self._settle()
        first = self.runs[0]
        if self.length.validates(self.step) or first.setup.phases[first.phase].refresh:
            models = fetch((self.state.variables(), self.state.average))
            for index, run in enumerate(self.runs):
                if run.error is None:
                    run.pause(*_slice(models, index))

    def _pause_on_device(self) -> None:
        """The runs hear of earlier dispatches at most, so the devices always have work ahead."""
        if len(self._owed) > self._patience + 1:
            self._settle(but=1)
        models = functools.cache(lambda: fetch(self.state.variables()))
        if self.step < self.length.steps:
            for index, run in enumerate(self.runs):
                if run.error is None:
                    run.refresh(lambda at=index: _slice(models(), at), self.step)  # type: ignore[misc]

    def hand_back(self) -> None:
        """Brings each run up to date, and gives one that is still in this phase its state."""
        if self._best:
            kept = fetch(self._best.variables)
            for index, run in enumerate(self.runs):
                run.kept_variables = _slice(kept, index)
        self._settle()
        if self.step < self.length.steps:
            state = fetch(self.state)
            for index, run in enumerate(self.runs):
                run.state = _slice(state, index)
