"""Poisson sampling of units of privacy: each step draws each unit by a coin of its own."""

import dataclasses

import numpy as np
from scipy import special

from jaxdgp.methods.phases.phase import Plan, Sources

# A batch that outgrows its padding is never cut short. It costs one more compilation.
_CHANCE_TO_OUTGROW = 1e-12


@dataclasses.dataclass(frozen=True, eq=False)
class Units:
    """The things whose presence in the data is to stay hidden.

    Attributes:
      name: ``patient``, ``object``, ``distinct row`` (with its copies) or ``row``.
      codes: ``[n]`` the unit of each source row, from 0.
      width: the most rows that a drawn unit gives to a step. It divides ``slots``.
      slots: the number of source domains.
    """

    name: str
    codes: np.ndarray
    width: int
    slots: int

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    def one_row_each(self, rng: np.random.Generator) -> np.ndarray:
        """A random row of each unit."""
        order = rng.permutation(len(self.codes))
        return order[np.unique(self.codes[order], return_index=True)[1]]

    def rate(self, rows: int) -> float:
        """The chance of a unit, at which a step has on average ``rows`` rows per domain."""
        return min(1.0, rows * self.slots // self.width / self.count)


def find_units(sources: Sources, width: int, by_row: bool) -> Units:
    """The largest unit that the data names, else a row with its copies; with ``by_row``, a row."""
    named = {} if by_row else {"patient": sources.groups, "object": sources.objects}
    for name, column in named.items():
        if column is not None:
            codes = np.unique(column, return_inverse=True)[1]
            return Units(name, codes, width, sources.num_domains)
    rows = np.arange(len(sources.labels))
    codes = rows if by_row or sources.copies is None else sources.copies().codes
    name = "row" if codes.max() == rows[-1] else "distinct row"
    return Units(name, codes, width, sources.num_domains)


def poisson_plan(
    units: Units, steps: int, rows: int, rng: np.random.Generator, chunk: int | None = None
) -> Plan:
    """``[steps, rows * chunks, slots]``, in which a unit fills ``width`` slots side by side.

    Chunk ``j`` is ``plan[:, j::chunks]``. Chunks fill in turn, so that a step can skip the empty
    ones, and every device holds an equal part of each. A unit with more than ``width`` rows gives
    a random choice of them.

    Args:
      chunk: the rows of a chunk, if it is to have fewer than ``rows``, which it must divide.
    """
    per_chunk = rows * units.slots // units.width
    sizes = rng.binomial(units.count, units.rate(rows), steps)
    # From the batch size alone, so that runs which train together agree. The binomial's tail is
    # lighter than this one, the Poisson's.
    chunks = 1
    while special.pdtrc(chunks * per_chunk, per_chunk) > _CHANCE_TO_OUTGROW:
        chunks += 1
    chunks = max(chunks, -(-int(sizes.max()) // per_chunk))

    by_unit, held = np.argsort(units.codes, kind="stable"), np.bincount(units.codes)
    starts, places = np.cumsum(held) - held, np.arange(units.width)
    plan = np.full((steps, chunks * per_chunk, units.width), -1)
    for step, size in enumerate(sizes):
        # Given their number, units that were drawn by independent coins are a uniform subset.
        drawn = rng.choice(units.count, size, replace=False)
        offsets = np.tile(places, (size, 1))
        for index in np.flatnonzero(held[drawn] > units.width):
            offsets[index] = rng.choice(held[drawn[index]], units.width, replace=False)
        chosen = by_unit.take(starts[drawn, None] + offsets, mode="clip")
        plan[step, :size] = np.where(offsets < held[drawn, None], chosen, -1)
    by_chunk = plan.reshape(steps, -1, chunk or rows, units.slots)
    return by_chunk.swapaxes(1, 2).reshape(steps, rows * chunks, units.slots)
