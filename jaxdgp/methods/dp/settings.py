"""A batch size and a learning rate for DP-SGD, from what is public: the data's size and epsilon."""

import math

from jaxdgp.methods.dp.accounting import gaussian_mu
from jaxdgp.methods.dp.poisson import Units

_STEPS, _LARGEST_BATCH = 100, 4096
# Fitted to held-out rows of four tables, of 350 to 5,000 rows, at epsilons from 0.5 to 8:
# scikit-learn's breast cancer and digits, the sources of diabetes, and Fashion-MNIST's pixels.
_USUAL_SIGNAL = 500


def batch_and_steps(units: Units, passes: float) -> tuple[int, int]:
    """Rows a domain, a power of two, and the steps that make ``passes`` over the units with them.

    For a given number of passes, larger batches need less noise in all. About a hundred steps
    have most of that gain, and are still enough to learn in.
    """
    size = units.count * units.width
    wanted = min(passes * size / _STEPS, size, _LARGEST_BATCH) / units.slots
    rows = 2 ** max(0, round(math.log2(wanted)))
    return rows, max(1, round(passes / units.rate(rows)))


def learning_rate(count: int, steps: int, inputs: int, epsilon: float, delta: float) -> float:
    """Adam's rate, for ``count`` units and a first layer with so many ``inputs``.

    Noise alone moves a weight by the rate times the root of the steps. That may be about the size
    at which the weight starts, and somewhat more where more units or a larger epsilon give a
    stronger signal to correct it.
    """
    signal = count * gaussian_mu(epsilon, delta)
    return min((signal / _USUAL_SIGNAL) ** 0.2, 2) / math.sqrt(steps * inputs)
