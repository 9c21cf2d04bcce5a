"""Runs that stand at the same step, while the devices hold their state."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxdgp.phases.phase import Batch
from jaxdgp.runtime.mesh import RUNS, fetch, in_order, place, sharding
from jaxdgp.training.feed import Feed
from jaxdgp.training.program import get_program, steps_per_dispatch
from jaxdgp.training.run_state import RunState


def _stack(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def _slice(tree: Any, at: Any) -> Any:
    return jax.tree.map(lambda array: array[at], tree)


class RunGroup:
    """One program's worth of runs. Spare places repeat the first run, and are thrown away.

    Attributes:
      step: the steps dispatched in this phase. The runs learn of them in `settle`.
    """

    def __init__(self, runs: Sequence[RunState], feed: Feed, mesh: Mesh, width: int) -> None:
        self.runs, self.feed = runs, feed
        first = runs[0]
        self.step, self.length = first.step, first.length
        self.program = get_program(first.update(), mesh, width)
        self._places = [*range(len(runs)), *[0] * (width - len(runs))]
        self._setups = [runs[index].setup for index in self._places]
        by_run = sharding(mesh, RUNS)
        self.state = place(_stack([runs[index].state for index in self._places]), by_run)
        self.numbers = place(_stack([each.numbers(first.phase) for each in self._setups]), by_run)
        parameters = sum(leaf.size for leaf in jax.tree.leaves(first.state.params))
        self._room = steps_per_dispatch(first.setup, first.phase, parameters)
        self._unsettled: list[tuple[Batch, dict[str, Array]]] = []

    def stretches(self, until: int) -> Iterator[tuple[Batch, Batch]]:
        """The steps up to ``until``, within this epoch: each dispatch's plan, and its arrays."""
        plans = [run.sample_epoch() for run in self.runs]
        epoch = _stack([plans[index] for index in self._places])
        room = min(self._room, self.feed.most_steps(epoch.labels[:, 0].size) or self._room)
        first = self.step % self.length.steps_per_epoch
        last = first + until - self.step
        for start in range(first, last, room):
            padded = _slice(epoch, np.s_[:, np.minimum(np.arange(start, start + room), last - 1)])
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

    def settle(self) -> None:
        """Tells the runs of the steps dispatched since the last call."""
        plans = [plan for plan, _ in self._unsettled]
        metrics = [
            _slice(fetch(values), np.s_[:, : plan.labels.shape[1]])
            for plan, values in self._unsettled
        ]
        parts = zip(plans, metrics, strict=True)
        joined = jax.tree.map(lambda *arrays: np.concatenate(arrays, 1), *parts)
        self._unsettled = []
        for index, run in enumerate(self.runs):
            run.advance(*_slice(joined, index))

    def pause(self) -> None:
        """Shows each run its model, at the end of an epoch or a period."""
        first = self.runs[0]
        if self.length.validates(self.step) or first.setup.phases[first.phase].refresh:
            models = fetch((self.state.variables(), self.state.average))
            for index, run in enumerate(self.runs):
                if run.error is None:
                    run.pause(*_slice(models, index))

    def hand_back(self) -> None:
        """Gives each run that is still in this phase its state."""
        if self.step < self.length.steps:
            state = fetch(self.state)
            for index, run in enumerate(self.runs):
                run.state = _slice(state, index)
