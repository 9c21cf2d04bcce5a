"""Validates a group's runs on the devices, and keeps each one's best weights there.

The host then neither waits for a score nor fetches weights. On a CPU that would gain nothing.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdgp.data.transforms.images import prepare
from jaxdgp.methods.matching.by_class import padded_size
from jaxdgp.models.nn import ops
from jaxdgp.training.feed import data_budget
from jaxdgp.training.program import Program
from jaxdgp.training.run_state import RunState
from jaxdgp.training.runtime.mesh import ROWS, RUNS, in_order, place, sharding
from jaxdgp.training.step import State
from jaxdgp.types import VAL, Dataset

_PIXELS_A_DEVICE = 2**23


def _datasets(runs: Sequence[RunState]) -> dict[str, Dataset]:
    return {run.setup.dataset.fingerprint: run.setup.dataset for run in runs}


def suits(runs: Sequence[RunState]) -> bool:
    """Whether accuracy alone is asked of validation, and the rows for it fit on a device."""
    setup, phase = runs[0].setup, runs[0].phase
    if ops.path() == "cpu" or len({run.setup.phases[phase].select for run in runs}) > 1:
        return False
    select, is_last = setup.phases[phase].select, phase == len(setup.phases) - 1
    if select != "accuracy/val" and not (select == "last" and is_last):
        return False
    counts = [len(each.source_rows(VAL)) for each in _datasets(runs).values()]
    return all(counts) and sum(counts) * setup.dataset.inputs[:1].nbytes <= data_budget(setup)


class BestOnDevice:
    """It follows the rule of `RunState`, which hears of each score later.

    Attributes:
      variables: ``[runs, ...]``, each run's kept model.
      rows: how many validation rows each run has.
    """

    def __init__(self, runs: Sequence[RunState], program: Program) -> None:
        mesh, datasets, setup = program.mesh, _datasets(runs), runs[0].setup
        chosen = {key: dataset.source_rows(VAL) for key, dataset in datasets.items()}
        starts = dict(zip(chosen, np.cumsum([0, *map(len, chosen.values())]), strict=False))
        inputs = np.concatenate([datasets[key].take(rows) for key, rows in chosen.items()])
        inputs = np.resize(inputs, (padded_size(len(inputs)), *inputs.shape[1:]))
        self._mesh = mesh
        self.rows = np.array([len(chosen[run.setup.dataset.fingerprint]) for run in runs])

        pixels = math.prod(setup.spec.input_shape[:-1]) * len(runs) // mesh.shape[RUNS]
        most = padded_size(int(self.rows.max()))
        batch = max(1, min(most, _PIXELS_A_DEVICE // pixels)) * mesh.shape[ROWS]
        indices = np.zeros((len(runs), -(-most // batch) * batch), np.int32)
        labels = np.full_like(indices, -1)
        for at, key in enumerate(run.setup.dataset.fingerprint for run in runs):
            indices[at, : self.rows[at]] = starts[key] + np.arange(self.rows[at])
            labels[at, : self.rows[at]] = datasets[key].labels[chosen[key]]
        batches = [each.reshape(len(runs), -1, batch) for each in (indices, labels)]
        self._data = place(inputs, sharding(mesh)), place(batches, sharding(mesh, RUNS, None, ROWS))

        models = [run.kept_variables or run.state.variables() for run in runs]
        right = np.rint(np.array([run.kept.get("score") or 0 for run in runs]) * self.rows)
        best = jax.tree.map(lambda *leaves: np.stack(leaves), *models), right.astype(np.int32)
        self.variables, self._right = place(best, sharding(mesh, RUNS))
        self._validate = _validator(program, setup.phases[runs[0].phase].select == "last")

    def validate(self, state: State, competes: Sequence[bool]) -> Array:
        """Each run's count of right answers, or NaN if its model is not finite. Does not wait.

        A model that does not yet compete is kept only until the next.
        """
        flags = place(np.array(competes), sharding(self._mesh, RUNS))
        latest = state.variables() if state.average is None else state.average
        (self.variables, self._right), counts = in_order(
            self._validate((self.variables, self._right), latest, flags, *self._data)
        )
        return counts


@functools.lru_cache(maxsize=64)
def _validator(program: Program, keeps_last: bool) -> Callable[..., Any]:
    def validate(
        best: Any, latest: Any, flags: Array, store: Array, batches: Sequence[Array]
    ) -> Any:
        def one_run(best: Any, variables: Any, competes: Array, batches: Sequence[Array]) -> Any:
            def one_batch(batch: Sequence[Array]) -> tuple[Array, Array]:
                inputs = prepare(store[batch[0]], program.update.image)
                logits = program.update.model.apply(variables, inputs, False).logits  # type: ignore[union-attr]
                finite = jnp.isfinite(logits).all(1) | (batch[1] < 0)
                return jnp.sum(logits.argmax(1) == batch[1]), finite.all()

            counts, finite = jax.lax.map(one_batch, batches)
            sound = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(variables)])
            right = counts.sum()
            keep = functools.partial(jnp.where, keeps_last | (right >= best[1]))
            best = jax.tree.map(keep, (variables, right * competes), best)
            return best, jnp.where(finite.all() & sound.all(), right, jnp.nan)

        return program.for_each_run(one_run, best, latest, flags, batches)

    places = sharding(program.mesh, RUNS), sharding(program.mesh)
    return jax.jit(validate, donate_argnums=0, out_shardings=places)
