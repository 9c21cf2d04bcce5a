"""The fixed rule for which runs train together, and on which devices. Nothing here is timed."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
from jax.sharding import Mesh

from jaxdgp.errors import InputError
from jaxdgp.models.nn.classifier import is_small
from jaxdgp.training.feed import data_budget
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.runtime.mesh import make_mesh

_SMALL_RUNS_PER_ACCELERATOR = 64


class Layout(NamedTuple):
    """A mesh, and the number of runs in the program on it."""

    mesh: Mesh
    width: int


def devices_per_run(setup: RunSetup) -> int:
    """As configured, or the largest count that divides the devices and every phase's batch."""
    batches = [length.rows for length in setup.lengths]
    wanted = setup.config.parallel.devices_per_run
    if wanted is None:
        return math.gcd(jax.device_count(), *batches)
    if wanted > jax.device_count() or math.gcd(*batches) % wanted:
        raise InputError(
            f"parallel.devices_per_run is {wanted}. It must divide the batch size "
            f"({', '.join(map(str, batches))}) and be at most the {jax.device_count()} found."
        )
    return wanted


def runs_at_once(setup: RunSetup) -> int:
    """As configured, or enough to fill the devices, while the runs' data fits the budget."""
    if setup.config.parallel.runs_at_once is not None:
        return setup.config.parallel.runs_at_once
    count = jax.device_count() // devices_per_run(setup)
    # One small model leaves an accelerator idle. A CPU is kept busy by one, and gains nothing.
    if jax.default_backend() != "cpu" and is_small(setup.model):
        fitting = data_budget(setup) // (len(setup.pool) * setup.dataset.inputs[:1].nbytes)
        # Runs that share their pool need it only once.
        fitting *= count * _SMALL_RUNS_PER_ACCELERATOR if len(setup.pool) > len(setup.rows) else 1
        count = max(count, min(count * _SMALL_RUNS_PER_ACCELERATOR, fitting))
    return count


def can_join(setup: RunSetup, other: RunSetup) -> bool:
    """Whether two runs take the same compiled steps at the same times."""
    return all(
        shared(setup) == shared(other)
        for shared in (
            lambda each: (each.signature, each.lengths),
            lambda each: (each.config.parallel, each.config.checkpoint),
        )
    )


def groups_of(setups: Sequence[RunSetup]) -> Iterator[list[RunSetup]]:
    """Cuts a list of runs into stretches that train together."""
    group: list[RunSetup] = []
    for setup in setups:
        if group and (len(group) == runs_at_once(group[0]) or not can_join(group[0], setup)):
            yield group
            group = []
        group.append(setup)
    if group:
        yield group


def make_layout(setup: RunSetup, runs: int) -> Layout:
    rows = devices_per_run(setup)
    columns = jax.device_count() // rows
    # Every host must hold a part of the mesh, even if that trains a spare copy.
    across = next(
        (n for n in range(min(runs, columns), columns) if n * rows % jax.process_count() == 0),
        columns,
    )
    return Layout(make_mesh(across, rows), -(-runs // across) * across)
