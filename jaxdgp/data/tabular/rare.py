"""Figures of a column that no fewer than `FEWEST_UNITS` units decide."""

import numpy as np
import pandas as pd

from jaxdgp.data.tabular.kinds import FEWEST_UNITS
from jaxdgp.data.tabular.ticks import boxes


class PerUnit:
    """The rows of each patient, object or distinct row.

    Attributes:
      codes: each row's unit, from 0.
      count: the number of units.
    """

    def __init__(self, units: np.ndarray) -> None:
        _, self.codes, sizes = np.unique(units, return_inverse=True, return_counts=True)
        self.count = len(sizes)
        self._order, self._starts = np.argsort(self.codes), np.cumsum(sizes) - sizes

    def tenth_largest(self, values: np.ndarray) -> np.ndarray:
        """Of ``[rows, ...]`` values, the largest that `FEWEST_UNITS` different units reach."""
        return np.partition(self._largest(values), -FEWEST_UNITS, 0)[-FEWEST_UNITS]

    def holders(self, marked: np.ndarray) -> np.ndarray:
        """Of ``[rows, ...]`` flags, how many units have one."""
        return self._largest(marked).sum(0)

    def _largest(self, values: np.ndarray) -> np.ndarray:
        if self.count == len(values):
            return values
        return np.maximum.reduceat(values[self._order], self._starts)


def coarse(values: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Each value, rounded to the largest power of ten within a quarter of its spread."""
    places = -np.floor(np.log10(np.where(spreads > 0, spreads, 1) / 4)).astype(int)
    return np.array(list(map(round, values.tolist(), places.tolist())), float)


def common_levels(cells: pd.Categorical, units: np.ndarray) -> list[str]:
    """The categories or boxes that enough units have, the commonest first."""
    rows, levels = boxes(cells)
    holders = pd.DataFrame({"level": levels, "unit": units[rows]}).drop_duplicates()["level"]
    counts = holders.value_counts(sort=False).sort_values(ascending=False, kind="stable")
    return [level for level, count in counts.items() if level and count >= FEWEST_UNITS]
