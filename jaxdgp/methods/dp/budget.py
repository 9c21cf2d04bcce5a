"""Shares one guarantee among a table's encoding, the model, and the calibration.

The first and the last are Gaussian releases. Such releases compose as one, whose ratio ``mu`` of
sensitivity to noise is the root of the sum of their squares (Dong, Roth and Su, 2022).
"""

import math
from typing import NamedTuple

from jaxdgp.methods.dp.accounting import calibrated_noise, gaussian_mu, spent_epsilon

# Shares of the square of the whole budget's mu.
_CALIBRATION_SHARE = 0.05
_ENCODING_SHARES = (0.05, 0.3)
# Within those bounds, the encoding gets what makes the noise on a count this share of the units.
_NOISE_A_UNIT = 0.01
# Of delta, for the chance that a category passes its threshold because of one unit.
_THRESHOLD_SHARE = 0.1


class Budget(NamedTuple):
    """What each part may spend, and the ``epsilon`` of all together.

    Attributes:
      noise: of a step or of the one release, as a multiple of how far a unit can move it.
    """

    noise: float
    epsilon: float
    encoding_mu: float
    encoding_delta: float
    calibration_mu: float


def release_budget(epsilon: float, delta: float, units: int, columns: int) -> Budget:
    """For a model that is one more Gaussian release. From public figures alone.

    Args:
      columns: of a table whose encoding is fitted, else 0.
    """
    encoding_delta = _THRESHOLD_SHARE * delta if columns else 0.0
    whole = gaussian_mu(epsilon, delta - encoding_delta)
    least, most = _ENCODING_SHARES
    share = min(max(columns / (_NOISE_A_UNIT * units * whole) ** 2, least), most) if columns else 0
    shares = share, _CALIBRATION_SHARE, 1 - share - _CALIBRATION_SHARE
    encoding, calibration, model = (whole * math.sqrt(each) for each in shares)
    return Budget(1 / model, epsilon, encoding, encoding_delta, calibration)


def plan_budget(
    *,
    epsilon: float,
    delta: float,
    noise: float | None,
    accountant: str,
    rate: float,
    steps: int,
    units: int,
    columns: int,
) -> Budget:
    """For a model that is trained by steps.

    Args:
      noise: if it is given, epsilon follows from it. It must be above 0.
    """
    left = delta - release_budget(epsilon, delta, units, columns).encoding_delta
    if noise is not None:
        epsilon = spent_epsilon(rate, noise, steps, left, accountant)
    budget = release_budget(epsilon, delta, units, columns)
    others = math.hypot(budget.encoding_mu, budget.calibration_mu)
    if noise is None:
        noise = calibrated_noise(rate, epsilon, steps, left, accountant, others)
    spent = spent_epsilon(rate, noise, steps, left, accountant, others)
    return budget._replace(noise=noise, epsilon=spent)
