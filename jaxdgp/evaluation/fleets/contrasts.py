"""Who is compared with whom, for every model of a fleet."""

import dataclasses

import numpy as np

from jaxdgp.evaluation.columns import encode, first_rows, unit_codes
from jaxdgp.evaluation.contrasts import Contrast
from jaxdgp.evaluation.fleets.fleet import Pool
from jaxdgp.evaluation.intervals import count_units
from jaxdgp.evaluation.references import paired_halves
from jaxdgp.seeding import generator

PARTS = ("whole", "fitting", "scoring")


def fitting_half(pool: Pool) -> np.ndarray:
    """``[rows]``. All models and methods share it, so that one attack can be picked for a fleet."""
    rows, units = pool.rows, unit_codes(pool.rows)
    first = first_rows(units)
    cells = encode(np.asarray(rows.domains)[first])[0] * len(rows.class_names) + rows.labels[first]
    seed = int(generator(pool.seed, "fitting half").integers(2**31))
    return paired_halves(cells, 1, seed)[0, units]


@dataclasses.dataclass(eq=False)
class FleetContrast:
    """One contrast of every model.

    Attributes:
      example: the contrast of one model.
      weights: by the name of a `Contrast`'s part, ``[models, rows]`` as `roc_statistics` takes
        them. Those of a model that lacks the contrast are 0.
      rows: by part, those of the pool that it covers.
      views: for canaries, all of their rows, and for every row of the pool its canary's place.
    """

    example: Contrast
    weights: dict[str, np.ndarray]
    rows: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    views: tuple[np.ndarray, np.ndarray] | None = None

    @staticmethod
    def empty(example: Contrast, models: int, rows: int) -> "FleetContrast":
        return FleetContrast(
            example, {part: np.zeros((models, rows), np.float32) for part in PARTS}
        )

    def enter(self, place: int, contrast: Contrast) -> None:
        for part, weights in self.weights.items():
            if len(sample := getattr(contrast, part)):
                weights[place, sample.rows] = np.where(sample.positive, 1, -1) * sample.weights

    def close(self, units: np.ndarray, canaries: np.ndarray) -> None:
        """Drops the rows that no model's contrast holds."""
        for part, weights in self.weights.items():
            self.rows[part] = np.flatnonzero(weights.any(0))
            self.weights[part] = weights.take(self.rows[part], 1)
        if self.example.name == "canary":
            self.views = canaries, np.searchsorted(np.unique(units[canaries]), units)

    def take(self, scores: np.ndarray, part: str) -> np.ndarray:
        """From a score for each row of the pool, one for each row of a part."""
        if self.views is None:
            return scores.take(self.rows[part], 1)
        rows, places = self.views
        sums = np.stack([np.bincount(places[rows], each) for each in scores[:, rows]])
        return (sums / np.bincount(places[rows]))[:, places[self.rows[part]]].astype(np.float32)

    def units(self, part: str, codes: np.ndarray) -> int:
        """How many independent records the smaller side has, over the whole fleet."""
        weights, codes = self.weights[part], codes[self.rows[part]]
        return min(count_units(codes[(sign * weights > 0).any(0)]) for sign in (1, -1))
