"""Epsilon of Poisson-sampled Gaussian steps and a Gaussian release, by dp-accounting."""

import functools
import math
from types import ModuleType

from scipy import optimize, special

from jaxdgp.errors import InputError, import_extra
from jaxdgp.progress import silenced

# Renyi divergences, and the distribution of the privacy loss, which is all but exact.
ACCOUNTANTS = ("rdp", "pld")
_LEAST_NOISE, _MOST_NOISE = 1e-2, 1e4
_PRECISION = 1.001
# Past this epsilon a guarantee says nothing, and the distribution's table grows without need.
_MEANINGLESS = 200.0


def accountant_library() -> ModuleType:
    return import_extra("dp_accounting", "dp", "dp_sgd")


@functools.lru_cache(maxsize=1024)
def spent_epsilon(
    rate: float, noise: float, steps: int, delta: float, accountant: str, others: float = 0.0
) -> float:
    """An upper bound on epsilon, for adding or removing one unit.

    Args:
      rate: the chance that a step draws a given unit.
      noise: the deviation of the noise, in clip norms.
      others: the ratio of sensitivity to noise of one more Gaussian release.
    """
    library = accountant_library()
    step = library.PoissonSampledDpEvent(rate, library.GaussianDpEvent(noise))
    events = [library.SelfComposedDpEvent(step, steps)]
    if others:
        events.append(library.GaussianDpEvent(1 / others))
    whole = library.ComposedDpEvent(events)
    # The central limit gives the size of the answer at no cost.
    mu = math.hypot(rate * math.sqrt(steps * math.expm1(min(noise**-2, 100))), others)
    rough = mu**2 / 2 + mu * math.sqrt(-2 * math.log(delta))
    if accountant == "rdp" or rough > _MEANINGLESS:
        # The library warns of each order that it skips, which can only loosen the bound.
        with silenced("absl"):
            rough = float(library.rdp.RdpAccountant().compose(whole).get_epsilon(delta))
        if accountant == "rdp" or rough > _MEANINGLESS:
            return rough
    # Any grid gives an upper bound. Its excess grows with the steps times the square of its width.
    grid = min(rough, 10) / 200 / math.sqrt(steps)
    tight = library.pld.PLDAccountant(value_discretization_interval=grid)
    return float(tight.compose(whole).get_epsilon(delta))


@functools.lru_cache(maxsize=1024)
def calibrated_noise(
    rate: float, epsilon: float, steps: int, delta: float, accountant: str, others: float = 0.0
) -> float:
    """The least noise, to 0.1%, that spends no more than ``epsilon``."""

    def excess(noise: float) -> float:
        return spent_epsilon(rate, noise, steps, delta, accountant, others) - epsilon

    low, high = _LEAST_NOISE, _MOST_NOISE
    if accountant == "pld":
        # Each trial is slow, so the search starts from the central limit's answer.
        ratio = math.sqrt(gaussian_mu(epsilon, delta) ** 2 - others**2) / rate
        low = high = 1 / math.sqrt(math.log1p(ratio**2 / steps))
        while high < _MOST_NOISE and excess(high) > 0:
            low, high = high, 1.25 * high
        while low > _LEAST_NOISE and excess(low) <= 0:
            low, high = low / 1.25, low
    if excess(high) > 0:
        raise InputError(
            f"No amount of noise gives an epsilon of {epsilon:g} over {steps:,} steps at a delta "
            f"of {delta:g}. Raise method.epsilon or method.delta."
        )
    if accountant == "pld" and excess(low) > 0:
        root = optimize.brentq(excess, low, high, rtol=(_PRECISION - 1) / 4)
        if excess(safe := root * math.sqrt(_PRECISION)) <= 0:
            return float(safe)
    while high > _PRECISION * low:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if excess(middle) > 0 else (low, middle)
    return high


def gaussian_mu(epsilon: float, delta: float) -> float:
    """The ratio of sensitivity to noise at which one Gaussian release has this guarantee.

    Balle and Wang, Improving the Gaussian Mechanism for Differential Privacy, 2018.
    """

    def excess(mu: float) -> float:
        other = math.exp(epsilon + special.log_ndtr(-mu / 2 - epsilon / mu))
        return float(special.ndtr(mu / 2 - epsilon / mu) - other - delta)

    return float(optimize.brentq(excess, 1e-12, 100 + 2 * math.sqrt(epsilon)))
