"""The mesh of devices, ``(runs, rows)``, and moving arrays to and from it."""

import functools
import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxdgp.errors import InputError

RUNS, ROWS = "runs", "rows"


def make_mesh(runs: int, rows: int) -> Mesh:
    """A mesh of ``runs`` by ``rows`` devices, taken evenly from the hosts."""
    hosts = jax.process_count()
    if runs * rows % hosts:
        raise InputError(
            f"{runs * rows} devices cannot be taken evenly from {hosts} hosts. Make "
            f"train.batch_size, and parallel.devices_per_run if set, a multiple of {hosts}."
        )
    devices = [
        device
        for host in range(hosts)
        for device in jax.local_devices(process_index=host)[: runs * rows // hosts]
    ]
    return Mesh(np.array(devices).reshape(runs, rows), (RUNS, ROWS))


def sharding(mesh: Mesh, *axes: str | None) -> NamedSharding:
    """Splits an array's leading dimensions over ``axes``; with none, it is replicated."""
    return NamedSharding(mesh, PartitionSpec(*axes))


def place(tree: Any, where: NamedSharding) -> Any:
    """Puts arrays that every host holds whole on the devices."""
    if jax.process_count() == 1:
        return jax.device_put(tree, where)

    def one(array: np.ndarray) -> jax.Array:
        return jax.make_array_from_callback(np.shape(array), where, np.asarray(array).__getitem__)

    return jax.tree.map(one, tree)


def for_one_call(tree: Any, where: NamedSharding) -> Any:
    """`place`, for a compiled function's arguments. On one device it moves them faster itself."""
    return tree if jax.device_count() == 1 else place(tree, where)


def in_order(result: Any) -> Any:
    """Pass through it the result of every program that spans hosts.

    On CPUs, two such programs may run at once, and their messages then get mixed up. So there it
    waits for the result. Accelerators keep programs in order by themselves.
    """
    overlaps = jax.process_count() > 1 and jax.default_backend() == "cpu"
    return jax.block_until_ready(result) if overlaps else result


@functools.cache
def _replicating(function: Callable[[jax.Array], jax.Array], mesh: Mesh) -> Callable[..., Any]:
    return jax.jit(function, out_shardings=sharding(mesh))


def _unchanged(array: jax.Array) -> jax.Array:
    return array


def _maximum(array: jax.Array) -> jax.Array:
    return array.max(0)


def maximum_over_hosts(array: np.ndarray) -> np.ndarray:
    """The largest of the values that the hosts give, element by element."""
    mesh = make_mesh(1, jax.process_count())
    shape = (mesh.size, *array.shape)
    stacked = jax.make_array_from_callback(shape, sharding(mesh, ROWS), lambda _: array[None])
    return np.array(in_order(_replicating(_maximum, mesh)(stacked)))


def fetch(tree: Any) -> Any:
    """Whole copies on this host, which a later donation cannot touch. Every host must call it."""

    def one(array: Any) -> np.ndarray:
        if isinstance(array, np.ndarray) or array.is_fully_addressable or array.is_fully_replicated:
            return np.array(array)
        return np.array(in_order(_replicating(_unchanged, array.sharding.mesh)(array)))

    return jax.tree.map(one, tree)


def fetch_joined(tree: Any) -> Any:
    """`fetch` in one transfer, for many small ``float32`` arrays."""
    leaves, structure = jax.tree.flatten(tree)
    flat = fetch(in_order(_replicating(_joined, leaves[0].sharding.mesh)(leaves)))
    parts = np.split(flat, np.cumsum([leaf.size for leaf in leaves])[:-1])
    return jax.tree.unflatten(structure, map(np.reshape, parts, (leaf.shape for leaf in leaves)))


def _joined(arrays: Any) -> jax.Array:
    return jax.numpy.concatenate([each.ravel() for each in arrays])


def device_memory() -> int:
    """The bytes that one device holds; for a CPU, the machine's."""
    stats = jax.local_devices()[0].memory_stats() or {}
    return stats.get("bytes_limit") or os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
