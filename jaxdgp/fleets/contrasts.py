"""Who is compared with whom, for every model of a fleet."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from jaxdgp.evaluation.columns import encode, first_rows, unit_codes
from jaxdgp.evaluation.contrasts import Design, Sample, design_contrasts
from jaxdgp.evaluation.references import paired_halves
from jaxdgp.fleets.fleet import Fleet, Pool
from jaxdgp.seeding import generator


@dataclasses.dataclass(frozen=True, eq=False)
class Sides:
    """One contrast, as signed weights ``[models, rows]``.

    A weight is above 0 for a "member", below 0 for a "non-member", and 0 for a row that is left
    out. Within a model, both sides have the same mix of classes.

    Attributes:
      whole: of all its rows, on which each attack is judged.
      fitting: of the half on which ``best`` is picked.
      scoring: of the half on which ``best`` is judged.
    """

    whole: np.ndarray
    fitting: np.ndarray
    scoring: np.ndarray


def fitting_half(pool: Pool) -> np.ndarray:
    """``[rows]``. All models and methods share it, so that one attack can be picked for a fleet."""
    rows, units = pool.rows, unit_codes(pool.rows)
    first = first_rows(units)
    cells = rows.labels[first]
    for column in (rows.domains, rows.splits):
        cells = encode(cells * len(first) + encode(np.asarray(column)[first])[0])[0]
    seed = int(generator(pool.seed, "fitting half").integers(2**31))
    return paired_halves(cells, 1, seed)[0, units]


def designs(fleet: Fleet, size: int) -> Iterator[Design]:
    """Each model's contrasts, as a run has them. ``size`` is ``attacks.size``."""
    pool, fitting = fleet.pool, fitting_half(fleet.pool)
    for place, seed in enumerate(fleet.seeds):
        predictions = fleet.predictions(place)
        yield design_contrasts(predictions, **pool.roles, size=size, seed=seed, fitting=fitting)


def add_sides(sides: dict[str, Sides], design: Design, place: int, models: int) -> None:
    """Enters one model's weights. Those of a contrast that it lacks stay 0."""
    for name, contrast in design.contrasts.items():
        if name not in sides:
            sides[name] = Sides(*np.zeros((3, models, len(design.units)), np.float32))
        for part, weights in vars(sides[name]).items():
            sample: Sample = getattr(contrast, part)
            if len(sample):
                weights[place, sample.rows] = np.where(sample.positive, 1, -1) * sample.weights


def fleet_sides(fleet: Fleet) -> dict[str, Sides]:
    """By contrast."""
    sides: dict[str, Sides] = {}
    for place, design in enumerate(designs(fleet, size=1)):
        add_sides(sides, design, place, len(fleet))
    return sides
