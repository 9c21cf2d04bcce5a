"""One metric over independent trainings: a value for each seed, or for each pair of a fleet."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.types import Errors


class Draw(NamedTuple):
    """A value, with what is known of its error.

    Attributes:
      estimate: with its own interval over the records, if it has one.
      influence: its spread over the draws is the noise of training. It is the value, unless the
        draws lean on each other as references; then it is the jackknife's pseudo-value.
      errors: `Errors.by_group`.
      units: `Errors.units`.
    """

    estimate: Estimate
    influence: float
    errors: np.ndarray | None = None
    units: int = 0

    @property
    def value(self) -> float:
        return self.estimate.value


Draws = Mapping[int, Draw | Estimate]


def as_draw(given: Draw | Estimate) -> Draw:
    return given if isinstance(given, Draw) else Draw(given, given.value)


def draws_of(
    values: Mapping[int, Estimate],
    errors: Mapping[int, Errors] | None = None,
    left_out: Sequence[float] = (),
    paired: bool = False,
) -> dict[int, Draw]:
    """A draw for each seed, or for each pair of models.

    Args:
      values: by seed, or by a model's place in its fleet.
      left_out: for each pair, the fleet's mean when the attack is redone without that pair.
      paired: whether models 2k and 2k + 1 trained on complementary halves.
    """
    draws = {seed: as_draw(estimate) for seed, estimate in values.items()}
    for seed in draws.keys() & (errors := errors or {}):
        by_group, units = errors[seed]
        draws[seed] = Draw(values[seed], values[seed].value, np.asarray(by_group, float), units)
    if not paired:
        return draws
    pairs: dict[int, list[Draw]] = {}
    for model, draw in draws.items():
        pairs.setdefault(model // 2, []).append(draw)
    draws = {pair: blend(both) for pair, both in pairs.items()}
    if max(draws, default=0) < len(left_out) and all(map(math.isfinite, left_out)):
        scale = 1 - len(left_out)
        return {k: draw._replace(influence=scale * left_out[k]) for k, draw in draws.items()}
    return draws


def blend(parts: Sequence[Draw | Estimate]) -> Draw:
    """The mean of values that may share records: a pair's two models, or several targets."""
    draws, count = [as_draw(part) for part in parts], len(parts)
    # The mean of the bounds is wide enough, whatever the parts share.
    columns = zip(*((each.value, *each.estimate.span()) for each in draws), strict=True)
    estimate = Estimate(*(sum(column) / count for column in columns))
    if all(each.estimate.low is None for each in draws):
        estimate = Estimate(estimate.value)
    influence = sum(each.influence for each in draws) / count
    known = [each.errors for each in draws if each.errors is not None]
    if len(known) < count:
        return Draw(estimate, influence)
    return Draw(
        estimate, influence, np.add.reduce(known) / count, min(each.units for each in draws)
    )
