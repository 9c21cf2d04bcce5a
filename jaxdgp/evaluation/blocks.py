"""Cuts ``[models, rows]`` work into equal blocks, which share one compilation and bound memory."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxdgp.models.nn import ops

# Few enough for a core's cache, and enough for an accelerator.
CPU_CELLS, ACCELERATOR_CELLS = 2**16, 2**24


def blocks_of_models(models: int, cells: int, on_cpu: bool) -> list[slice]:
    """Each model has so many ``cells``."""
    most = max((CPU_CELLS if on_cpu else ACCELERATOR_CELLS) // cells, 1)
    size = max(count for count in range(1, min(most, models) + 1) if models % count == 0)
    return [slice(start, start + size) for start in range(0, models, size)]


class RowBlocks:
    """Arrays whose last axis is the rows, and the first of them ``[models, rows]``.

    Args:
      compiled: puts them on the device, where zeros fill the last block.
    """

    def __init__(self, arrays: Sequence[np.ndarray], compiled: bool = True) -> None:
        models, self._rows = arrays[0].shape
        size = CPU_CELLS // 4
        if compiled:
            cells = CPU_CELLS if ops.path() == "cpu" else ACCELERATOR_CELLS // 4
            size = min(max(cells // models, 1), 1 << (self._rows - 1).bit_length())
            extra = 0, -self._rows % size
            arrays = [np.pad(each, [*[(0, 0)] * (each.ndim - 1), extra]) for each in arrays]
        blocks = [[a[..., at : at + size] for a in arrays] for at in range(0, self._rows, size)]
        self.blocks = jax.device_put(blocks) if compiled else blocks

    def map(self, function: Callable[..., Any]) -> Any:
        """Joins the ``[..., rows]`` arrays that each block gives, as ``[all the rest, rows]``."""

        def join(*parts: Any) -> np.ndarray:
            whole = np.concatenate(parts, axis=-1)
            return whole.reshape(-1, whole.shape[-1])[:, : self._rows]

        return jax.tree.map(join, *(function(*block) for block in self.blocks))
