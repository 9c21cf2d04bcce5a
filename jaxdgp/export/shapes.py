"""Shapes in which the number of rows is left open."""

from collections.abc import Sequence

import numpy as np

from jaxdgp.export.graph import Graph, Value, integers

# A model is traced on so many rows, since `len(x)` refuses a symbol. It is a prime, so a size that
# it divides is taken for a multiple of the rows. Tracing allocates nothing.
BATCH = 99_991
Shape = Sequence[int]


class Builder:
    """A graph, and the input ``x`` that tells how many rows there are."""

    def __init__(self, graph: Graph, x: str) -> None:
        self.graph, self._x = graph, x

    def sizes(self, shape: Shape) -> Value:
        """A traced shape, for the rows that are given."""
        multiples = integers(*(0 if size % BATCH else size // BATCH for size in shape))
        fixed = integers(*shape) * (multiples == 0)
        if not multiples.any():
            return fixed
        rows = self.graph("Shape", self._x, end=1)
        return self.graph("Add", self.graph("Mul", rows, multiples), fixed)

    def reshape(self, x: Value, old: Shape, new: Shape) -> Value:
        if tuple(old) == tuple(new):
            return x
        sizes = integers(*(size if size % BATCH else -1 for size in new))
        return self.graph("Reshape", x, sizes if (sizes < 0).sum() < 2 else self.sizes(new))

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        order = list(map(int, order))
        if order == sorted(order):
            return x
        if isinstance(x, str):
            return self.graph("Transpose", x, perm=order)
        return np.transpose(x, order)
