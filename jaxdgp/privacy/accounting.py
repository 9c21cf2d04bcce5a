"""Epsilon of the Poisson-sampled Gaussian mechanism, by dp-accounting's Renyi accountant."""

import functools
import math
from types import ModuleType

from jaxdgp.errors import InputError, import_extra
from jaxdgp.progress import silenced

_MOST_NOISE = 1e4


def accountant_library() -> ModuleType:
    return import_extra("dp_accounting", "dp", "dp_sgd")


@functools.lru_cache(maxsize=1024)
def spent_epsilon(rate: float, noise: float, steps: int, delta: float) -> float:
    """Epsilon for adding or removing one unit.

    Args:
      rate: the chance that a step draws a given unit.
      noise: the deviation of the noise, in clip norms.
    """
    library = accountant_library()
    step = library.PoissonSampledDpEvent(rate, library.GaussianDpEvent(noise))
    # The library warns of each order that it skips, which can only loosen the bound.
    with silenced("absl"):
        return float(library.rdp.RdpAccountant().compose(step, steps).get_epsilon(delta))


def calibrated_noise(rate: float, epsilon: float, steps: int, delta: float) -> float:
    """The least noise, to 0.1%, that spends no more than ``epsilon``."""
    low, high = 1e-2, _MOST_NOISE
    if spent_epsilon(rate, high, steps, delta) > epsilon:
        raise InputError(
            f"No amount of noise gives an epsilon of {epsilon:g} over {steps:,} steps at a delta "
            f"of {delta:g}. Raise method.epsilon or method.delta."
        )
    while high > 1.001 * low:
        middle = math.sqrt(low * high)
        if spent_epsilon(rate, middle, steps, delta) > epsilon:
            low = middle
        else:
            high = middle
    return high
