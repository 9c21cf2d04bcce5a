"""Discrete Bayesian networks: their tables, shifts of them, and sampling on the device."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# Rows are drawn in blocks of one size, so that a network compiles once and stays in the cache.
_BLOCK = 2**14


@dataclasses.dataclass(frozen=True, eq=False)
class Network:
    """Nodes are numbered so that parents come before their children.

    Attributes:
      tables: for each node, ``[combinations, states]`` probabilities. The last parent's state
        changes fastest.
    """

    names: tuple[str, ...]
    states: tuple[tuple[str, ...], ...]
    parents: tuple[tuple[int, ...], ...]
    tables: tuple[np.ndarray, ...]

    def children(self, node: int) -> list[int]:
        return [child for child, parents in enumerate(self.parents) if node in parents]

    def shifted(self, keep: int, noise: float, rng: np.random.Generator) -> "Network":
        """Moves every table but that of ``keep`` the share ``noise`` of the way to a random one.

        The random rows are uniform Dirichlet, so a noise of 1 redraws the tables.
        """
        random = [rng.dirichlet(np.ones(table.shape[1]), len(table)) for table in self.tables]
        tables = (
            table if node == keep else (1 - noise) * table + noise * random[node]
            for node, table in enumerate(self.tables)
        )
        return dataclasses.replace(self, tables=tuple(tables))


def strides(sizes: Sequence[int]) -> np.ndarray:
    """What each parent's state is multiplied by, to give the row of a table."""
    return np.cumprod([1, *sizes[::-1]], dtype=np.int64)[-2::-1]


class Packed(NamedTuple):
    """A network as arrays, padded to its most parents and most states.

    Attributes:
      parents: ``[nodes, parents]``.
      strides: ``[nodes, parents]``, 0 in the padding.
      starts: ``[nodes]`` where each table begins in ``cuts``.
      cuts: ``[states - 1, rows of all tables]`` cumulative probabilities.
    """

    parents: np.ndarray
    strides: np.ndarray
    starts: np.ndarray
    cuts: np.ndarray


def pack(network: Network) -> Packed:
    sizes = [len(states) for states in network.states]
    parents = np.zeros((len(sizes), max(1, *map(len, network.parents))), np.int32)
    steps = np.zeros_like(parents)
    starts = np.cumsum([0, *map(len, network.tables)], dtype=np.int32)
    cuts = np.ones((max(2, *sizes) - 1, starts[-1]), np.float32)
    for node, own in enumerate(network.parents):
        parents[node, : len(own)] = own
        steps[node, : len(own)] = strides([sizes[parent] for parent in own])
        cumulative = network.tables[node].cumsum(1)[:, :-1]
        cuts[: sizes[node] - 1, starts[node] : starts[node + 1]] = cumulative.T
    return Packed(parents, steps, starts[:-1], cuts)


def sample_block(key: Array, packed: Packed, rows: int) -> Array:
    """``[nodes, rows]`` states, by ancestral sampling. It maps over keys and over tables."""
    parents, steps, starts, cuts = map(jnp.asarray, packed)
    chances = jax.random.uniform(key, (len(starts) * rows,)).reshape(-1, rows)

    def draw(node: Array, states: Array) -> Array:
        terms = (states[parents[node, i]] * steps[node, i] for i in range(parents.shape[1]))
        row = starts[node] + sum(terms)
        passed = (chances[node] >= cut.at[row].get(mode="promise_in_bounds") for cut in cuts)
        return states.at[node].set(sum(each.astype(jnp.int32) for each in passed))

    return jax.lax.fori_loop(0, len(starts), draw, jnp.zeros(chances.shape, jnp.int32))


@jax.jit
def _blocks(seeds: Array, index: Array, packed: Packed) -> Array:
    def one(seed: Array) -> Array:
        key = jax.random.fold_in(jax.random.key(seed), index)
        return sample_block(key, packed, _BLOCK).astype(jnp.uint8)

    return jax.vmap(one)(seeds)


def sample(network: Network, seeds: Sequence[int], rows: int) -> np.ndarray:
    """``[seeds, rows, nodes]`` states. More rows leave the first ones as they are."""
    packed, keys = jax.device_put((pack(network), np.array(seeds, np.uint32)))
    blocks = [_blocks(keys, index, packed) for index in range(-(-rows // _BLOCK))]
    return np.concatenate(blocks, 2)[..., :rows].swapaxes(1, 2)
