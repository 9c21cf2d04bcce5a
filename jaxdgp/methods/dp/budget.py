"""Shares one guarantee among a table's encoding, the steps of training, and the calibration.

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
      noise: of a step, in clip norms.
    """

    noise: float
    epsilon: float
    encoding_mu: float
    encoding_delta: float
    calibration_mu: float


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
    """From public figures alone.

    Args:
      noise: if it is given, epsilon follows from it. It must be above 0.
      columns: of a table whose encoding is fitted, else 0.
    """
    encoding_delta = _THRESHOLD_SHARE * delta if columns else 0.0
    delta -= encoding_delta
    if noise is not None:
        epsilon = spent_epsilon(rate, noise, steps, delta, accountant)
    whole = gaussian_mu(epsilon, delta)
    least, most = _ENCODING_SHARES
    share = min(max(columns / (_NOISE_A_UNIT * units * whole) ** 2, least), most) if columns else 0
    encoding, calibration = (whole * math.sqrt(each) for each in (share, _CALIBRATION_SHARE))
    others = math.hypot(encoding, calibration)
    if noise is None:
        noise = calibrated_noise(rate, epsilon, steps, delta, accountant, others)
    spent = spent_epsilon(rate, noise, steps, delta, accountant, others)
    return Budget(noise, spent, encoding, encoding_delta, calibration)
