"""Runs that stand at the same step, while the devices hold their state."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxdgp.methods.phases.phase import Batch
from jaxdgp.training import best
from jaxdgp.training.feed import Feed
from jaxdgp.training.program import get_program, steps_per_dispatch, work_of_a_step
from jaxdgp.training.run_state import RunState
from jaxdgp.training.runtime.mesh import RUNS, fetch, fetch_joined, in_order, place, sharding


def _stack(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.array(leaves), *trees)


def _slice(tree: Any, at: Any) -> Any:
    return jax.tree.map(lambda array: array[at], tree)


# Each dispatch's plan, and its metrics on the devices.
_Dispatches = list[tuple[Batch, dict[str, Array]]]
# The dispatches before a pause, and any counts of right answers at it.
_Pause = tuple[_Dispatches, Array | None]
# The host asks how training goes after some seconds' work, which a small model may never reach.
_MOST_WORK_OWED, _MOST_DISPATCHES_OWED = 2**42, 512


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
        self._room = steps_per_dispatch(first.setup, first.phase, parameters)
        self._epoch: Any = None
        self._unsettled: _Dispatches = []
        self._validates_on_device = best.suits(runs)
        self._best: best.BestOnDevice | None = None
        # The pauses that the runs have yet to hear of.
        self._owed: list[_Pause] = []
        work = work_of_a_step(first.setup, first.phase, parameters) * self._room
        self._patience = min(_MOST_WORK_OWED // work, _MOST_DISPATCHES_OWED)

    def stretches(self, until: int) -> Iterator[tuple[Batch, Batch]]:
        """The steps up to ``until``, within this epoch: each dispatch's plan, and its arrays."""
        if self._epoch is None or self.step % self.length.steps_per_epoch == 0:
            plans = [run.sample_epoch(self.step) for run in self.runs]
            self._epoch = _stack([plans[index] for index in self._places])
        epoch = self._epoch
        room = min(self._room, self.feed.most_steps(epoch.labels[:, 0].size) or self._room)
        first = self.step % self.length.steps_per_epoch
        last = first + until - self.step
        for start in range(first, last, room):
            steps = np.minimum(np.arange(start, start + room), last - 1)
            padded = jax.tree.map(functools.partial(np.take, indices=steps, axis=1), epoch)
            loaded = self.feed.load(self._setups, padded, self.program.step_shardings())
            yield _slice(padded, np.s_[:, : last - start]), loaded

    def dispatch(self, plan: Batch, loaded: Batch) -> None:
        """Starts a stretch, and waits for the one before. Nothing comes back to the host."""
        count = plan.labels.shape[1]
        self.state, metrics = in_order(
            self.program.run(self.state, self.feed.store, loaded, np.int32(count), self.numbers)
        )
        if self._unsettled:
            jax.block_until_ready(self._unsettled[-1][1])
        self._unsettled.append((plan, metrics))
        self.step += count

    def _settle(self, pauses: Sequence[_Pause]) -> None:
        """Tells the runs of some steps, and of how the devices scored the models after them."""
        pauses = [each for each in pauses if each[0]]
        held = [([metrics for _, metrics in done], counts) for done, counts in pauses]
        held = fetch_joined(held) if len(held) > 1 else fetch(held) if held else []
        for (done, _), (metrics, counts) in zip(pauses, held, strict=True):
            parts = [
                (plan, _slice(values, np.s_[:, : plan.labels.shape[1]]))
                for (plan, _), values in zip(done, metrics, strict=True)
            ]
            joined = jax.tree.map(lambda *arrays: np.concatenate(arrays, 1), *parts)
            for index, run in enumerate(self.runs):
                if run.error is None:
                    run.advance(*_slice(joined, index))
                if run.error is None and counts is not None and self._best:
                    run.scored(float(counts[index] / self._best.rows[index]))

    def pause(self) -> None:
        """Does what is due at the end of an epoch or a period."""
        done, self._unsettled = self._unsettled, []
        if self._validates_on_device:
            self._pause_on_device(done)
            return
        self._settle([(done, None)])
        first = self.runs[0]
        if self.length.validates(self.step) or first.setup.phases[first.phase].refresh:
            models = fetch((self.state.variables(), self.state.average))
            for index, run in enumerate(self.runs):
                if run.error is None:
                    run.pause(*_slice(models, index))

    def _pause_on_device(self, done: _Dispatches) -> None:
        """The runs hear of earlier pauses at most, so the devices always have work ahead."""
        counts = None
        if self.length.validates(self.step):
            placed = [self.runs[index] for index in self._places]
            self._best = self._best or best.BestOnDevice(placed, self.program)
            counts = self._best.validate(self.state, [run.may_select(self.step) for run in placed])
        if sum(len(earlier) for earlier, _ in self._owed) > self._patience:
            self._settle(self._owed)
            self._owed = []
        self._owed.append((done, counts))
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
        self._settle([*self._owed, (self._unsettled, None)])
        self._owed, self._unsettled = [], []
        if self.step < self.length.steps:
            state = fetch(self.state)
            for index, run in enumerate(self.runs):
                run.state = _slice(state, index)
