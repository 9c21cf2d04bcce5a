"""Figures of a column that no fewer than `FEWEST_UNITS` units decide."""

import numpy as np
import pandas as pd

from jaxdgp.data.tabular.kinds import FEWEST_UNITS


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
        if self.count < len(values):
            values = np.maximum.reduceat(values[self._order], self._starts)
        return np.partition(values, -FEWEST_UNITS, 0)[-FEWEST_UNITS]


def coarse(values: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Each value, rounded to the largest power of ten within a quarter of its spread."""
    places = -np.floor(np.log10(np.where(spreads > 0, spreads, 1) / 4)).astype(int)
    return np.array(list(map(round, values.tolist(), places.tolist())), float)


def common_levels(cells: pd.Categorical, units: np.ndarray) -> list[str]:
    """The categories that enough units have, the commonest first."""
    holders = pd.DataFrame({"level": cells, "unit": units}).drop_duplicates()["level"]
    counts = holders.value_counts(sort=False).sort_values(ascending=False, kind="stable")
    return [level for level, count in counts.items() if level and count >= FEWEST_UNITS]
