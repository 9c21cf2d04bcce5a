"""Brings planned batches to the devices, from resident inputs or streamed from the host."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np
from jax.sharding import Mesh

from jaxdgp.methods.matching.by_class import padded_size
from jaxdgp.methods.phases.phase import Batch
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.runtime import hosts
from jaxdgp.training.runtime.mesh import device_memory, for_one_call, place, sharding


def data_budget(setup: RunSetup) -> int:
    """The bytes that inputs may take on a device: as configured, or a quarter of its memory."""
    megabytes = setup.config.parallel.data_memory_mb
    return hosts.from_leader(lambda: int(megabytes * 2**20) if megabytes else device_memory() // 4)


class Feed:
    """The training inputs of the runs in one program.

    Resident inputs are replicated, so that a device gathers its own rows without asking another.
    Inputs past the budget stay on the host, which reads the next stretch, its own share only,
    while the devices work on this one.

    Attributes:
      store: the resident inputs, or None when they are streamed.
    """

    def __init__(self, setups: Sequence[RunSetup], mesh: Mesh) -> None:
        self._budget = data_budget(setups[0])
        self._example = setups[0].dataset.inputs[:1]
        distinct = {self._key(setup): setup for setup in setups}
        starts = np.cumsum([0, *(len(setup.pool) for setup in distinct.values())])
        offsets = dict(zip(distinct, starts.tolist(), strict=False))
        self._places = {
            setup: (offsets[self._key(setup)] + setup.pool.searchsorted(setup.rows)).astype("i4")
            for setup in setups
        }
        # Padded, because another seed may split a few more rows into training.
        size = padded_size(int(starts[-1]))

        def fill() -> jax.Array:
            store = np.zeros((size, *self._example.shape[1:]), self._example.dtype)
            for key, setup in distinct.items():
                store[offsets[key] :][: len(setup.pool)] = setup.dataset.take(setup.pool)
            return place(store, sharding(mesh))

        fits = size * self._example.nbytes <= self._budget
        self.store = setups[0].resident("training", (*distinct, mesh), fill) if fits else None

    @staticmethod
    def _key(setup: RunSetup) -> tuple[str, bytes]:
        return setup.dataset.fingerprint, setup.pool.tobytes()

    def most_steps(self, examples_per_step: int) -> int | None:
        """The longest stretch within the budget, of which a few are alive at once."""
        if self.store is not None:
            return None
        return max(1, min(self._budget // 8, 2**26) // (examples_per_step * self._example.nbytes))

    def load(self, setups: Sequence[RunSetup], steps: Batch, shardings: Batch) -> Batch:
        """``steps``, whose inputs are ``[runs, ...]`` indices into the sources, on the devices."""
        indices = np.asarray(steps.inputs)
        if self.store is not None:
            places = [self._places[setup][own] for setup, own in zip(setups, indices, strict=True)]
            shifted = dataclasses.replace(steps, inputs=np.stack(places))  # type: ignore[arg-type]
            return jax.tree.map(for_one_call, shifted, shardings)

        def read(share: tuple[slice, ...]) -> np.ndarray:
            runs = zip(setups[share[0]], indices[share[:4]], strict=True)
            return np.stack([setup.dataset.take(setup.rows[rows]) for setup, rows in runs])

        shape = (*indices.shape, *self._example.shape[1:])
        inputs = jax.make_array_from_callback(shape, shardings.inputs, read)  # type: ignore[arg-type]
        return dataclasses.replace(jax.tree.map(place, steps, shardings), inputs=inputs)
