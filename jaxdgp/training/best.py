"""Validates a group's runs inside their training program, which keeps each one's best weights.

The host then neither waits for a score nor fetches weights, and a dispatch may span many epochs.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxdgp.data.transforms.images import prepare
from jaxdgp.methods.matching.by_class import padded_size
from jaxdgp.methods.phases.phase import Batch
from jaxdgp.models.nn import ops
from jaxdgp.models.nn.classifier import is_small, loops_well
from jaxdgp.training.feed import data_budget
from jaxdgp.training.predictor import predictor_of
from jaxdgp.training.program import Metrics, Program, Stretch
from jaxdgp.training.run_state import RunState
from jaxdgp.training.runtime.mesh import ROWS, RUNS, place, sharding
from jaxdgp.training.step import State
from jaxdgp.types import VAL, Dataset

# Among a step's metrics: the right answers in the validation after it, or NaN if it is not finite.
RIGHT = "validation/right"
_PIXELS_A_DEVICE = 2**23


def _datasets(runs: Sequence[RunState]) -> dict[str, Dataset]:
    return {run.setup.dataset.fingerprint: run.setup.dataset for run in runs}


def suits(runs: Sequence[RunState]) -> bool:
    """Whether accuracy alone is asked of validation, and the rows for it fit on a device."""
    setup, phase = runs[0].setup, runs[0].phase
    # On a CPU, it takes many quick runs to repay the longer compilation.
    quick = setup.siblings and is_small(setup.model) and loops_well(setup.model_config, setup.spec)
    if ops.path() == "cpu" and (not quick or setup.phases[phase].refresh):
        return False
    if len({run.setup.phases[phase].select for run in runs}) > 1:
        return False
    select, is_last = setup.phases[phase].select, phase == len(setup.phases) - 1
    if select != "accuracy/val" and not (select == "last" and is_last):
        return False
    counts = [len(each.source_rows(VAL)) for each in _datasets(runs).values()]
    return all(counts) and sum(counts) * setup.dataset.inputs[:1].nbytes <= data_budget(setup)


class BestOnDevice:
    """It follows the rule of `RunState`, which hears of each score later.

    Attributes:
      rows: how many validation rows each run has.
    """

    def __init__(self, runs: Sequence[RunState], program: Program) -> None:
        mesh, setup, phase = program.mesh, runs[0].setup, runs[0].phase
        key = mesh, [run.setup.dataset.fingerprint for run in runs]
        self.rows, data = setup.resident("validation", key, lambda: _rows_to_score(runs, mesh))
        models = [run.kept_variables or run.state.variables() for run in runs]
        right = np.rint(np.array([run.kept.get("score") or 0 for run in runs]) * self.rows)
        delays = np.array([run.setup.delays[phase] for run in runs], np.int32)
        best = jax.tree.map(lambda *leaves: np.stack(leaves), *models), right.astype(np.int32)
        self._best, delays = place((best, delays), sharding(mesh, RUNS))
        self._given = delays, *data
        self.program = _validating(program, setup.phases[phase].select == "last")

    @property
    def variables(self) -> Any:
        """``[runs, ...]``, each run's kept model."""
        return self._best[0]

    def arguments(self, training: Sequence[Any], checks: Sequence[int]) -> tuple[Any, ...]:
        """Of its ``program``, from those of `Program.run` and the steps to validate after."""
        state, store, steps, count, numbers = training
        ends = np.full(steps.labels.shape[1] + 1, count, np.int32)
        ends[: len(checks) + 1] = 0, *checks
        parts = np.array([ends.argmax(), len(checks)], np.int32)
        return state, self._best, store, steps, ends, parts, numbers, *self._given

    def run(self, training: Sequence[Any], checks: Sequence[int]) -> tuple[State, Metrics]:
        """As `Program.run`, with `RIGHT` among the metrics."""
        state, self._best, metrics = self.program(*self.arguments(training, checks))
        return state, metrics


def _rows_to_score(runs: Sequence[RunState], mesh: Mesh) -> tuple[np.ndarray, tuple[Any, Any]]:
    """How many each run has; and on the devices the inputs, and batches of indices and labels."""
    datasets, setup = _datasets(runs), runs[0].setup
    chosen = {key: dataset.source_rows(VAL) for key, dataset in datasets.items()}
    starts = dict(zip(chosen, np.cumsum([0, *map(len, chosen.values())]), strict=False))
    inputs = np.concatenate([datasets[key].take(rows) for key, rows in chosen.items()])
    inputs = np.resize(inputs, (padded_size(len(inputs)), *inputs.shape[1:]))
    counts = np.array([len(chosen[run.setup.dataset.fingerprint]) for run in runs])

    pixels = math.prod(setup.spec.input_shape[:-1]) * len(runs) // mesh.shape[RUNS]
    most = padded_size(int(counts.max()))
    on_cpu = ops.path() == "cpu"
    room = predictor_of(setup).batch // jax.device_count() if on_cpu else _PIXELS_A_DEVICE // pixels
    batch = max(1, min(most, room)) * mesh.shape[ROWS]
    indices = np.zeros((len(runs), -(-most // batch) * batch), np.int32)
    labels = np.full_like(indices, -1)
    for at, key in enumerate(run.setup.dataset.fingerprint for run in runs):
        indices[at, : counts[at]] = starts[key] + np.arange(counts[at])
        labels[at, : counts[at]] = datasets[key].labels[chosen[key]]
    batches = [each.reshape(len(runs), -1, batch) for each in (indices, labels)]
    return counts, (place(inputs, sharding(mesh)), place(batches, sharding(mesh, RUNS, None, ROWS)))


@functools.lru_cache(maxsize=64)
def _validating(program: Program, keeps_last: bool) -> Callable[..., Any]:
    def validate(best: Any, state: State, delay: Array, store: Array, batches: Any) -> Any:
        variables = state.variables() if state.average is None else state.average

        def one_batch(batch: Sequence[Array]) -> tuple[Array, Array]:
            inputs = prepare(store.at[batch[0]].get(mode="promise_in_bounds"), program.update.image)
            logits = program.update.model.apply(variables, inputs, False).logits  # type: ignore[union-attr]
            finite = jnp.isfinite(logits).all(1) | (batch[1] < 0)
            return jnp.sum(logits.argmax(1) == batch[1]), finite.all()

        counts, finite = jax.lax.map(one_batch, batches)
        sound = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(variables)])
        right = counts.sum()
        keep = functools.partial(jnp.where, keeps_last | (right >= best[1]))
        # A model that has not met its penalty is kept only until the next.
        best = jax.tree.map(keep, (variables, right * (state.index > delay)), best)
        return best, jnp.where(finite.all() & sound.all(), right, jnp.nan)

    def run(state: State, best: Any, store: Array | None, steps: Batch, *rest: Any) -> Any:
        ends, (parts, checks), numbers, delays, inputs, batches = rest

        def one_run(
            state: State, best: Any, steps: Batch, numbers: Any, delay: Array, batches: Any
        ) -> Any:
            stretch = Stretch(program.update, store, steps, numbers)

            def part(at: Array, carry: Any) -> Any:
                state, best, metrics = carry
                state, metrics = stretch.take(state, metrics, ends[at], ends[at + 1])
                best, right = jax.lax.cond(
                    at < checks,
                    lambda: validate(best, state, delay, inputs, batches),
                    lambda: (best, jnp.float32(0)),
                )
                metrics[RIGHT] = metrics[RIGHT].at[ends[at + 1] - 1].set(right)
                return state, best, metrics

            metrics = stretch.blank_metrics(state) | {RIGHT: jnp.zeros(stretch.room)}
            return jax.lax.fori_loop(0, parts, part, (state, best, metrics))

        return program.for_each_run(one_run, state, best, steps, numbers, delays, batches)

    by_run = sharding(program.mesh, RUNS)
    places = by_run, by_run, sharding(program.mesh)
    return jax.jit(
        run, donate_argnums=(0, 1), out_shardings=places, compiler_options=ops.compiler_options()
    )
