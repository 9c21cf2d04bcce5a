"""RMIA: asks how much more the model favours the record than the references do.

Zarifzadeh et al. (2024). Their score is the share of a population of non-members whose ratio a
row's ratio beats. The ratio itself ranks rows alike, with no ties and no rows set aside. It is one
of probabilities, so it turns on how sharp they are: that temperature is fitted.
"""

from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.attacks.core.arrays import Array, namespace, sigmoid, softplus
from jaxdgp.attacks.core.panel import Panel
from jaxdgp.attacks.core.protocol import Evidence, shared_options

NEEDS = ("outputs", "references", "online", "panel")
SCALE_FREE = True
default_config = shared_options("rmia_a")

_TEMPERATURES = (1.0, 2**0.5, 2**-0.5, 2.0, 0.5, 4.0, 0.25)
# An attack is judged by its mean share of members found at these false-positive rates.
_RATES = np.array([0.005, 0.01, 0.02, 0.05, 0.1])


class Fit(NamedTuple):
    """The temperature, and how far training on a row moves its probability at it."""

    temperature: Array
    gap: Array


def fit(config: ConfigDict, practice: Panel | None) -> Fit:
    if practice is None:
        return Fit(_TEMPERATURES[0], 0.0)
    member = practice.attacked(practice.member)

    def found(temperature: float) -> float:
        scores = _log_ratio(practice, Fit(temperature, 0.0), offline=False, a=config.rmia_a)
        return np.mean(scores[member][:, None] > np.quantile(scores[~member], 1 - _RATES))

    return _at(practice, max(_TEMPERATURES, key=found))


def _at(panel: Panel, temperature: float) -> Fit:
    return Fit(temperature, panel.gap(sigmoid(panel.signals[0] / temperature)))


def score(config: ConfigDict, evidence: Evidence) -> Array:
    return _log_ratio(evidence.panel, evidence.fitted, offline=not evidence.online, a=config.rmia_a)


def rmia(
    margins: Array,
    reference_margins: Array,
    reference_member: Array,
    population: Array,
    *,
    offline: bool = False,
    a: float = 0.3,
) -> Array:
    """RMIA (Zarifzadeh et al., 2024): the share of the population whose ratio a row's ratio beats.

    The ratio is ``p / p_reference``, of probabilities of the true class. Online, ``p_reference``
    is ``(p_in + p_out) / 2``; offline, it is ``((1 + a) p_out + 1 - a) / 2``.

    Args:
      margins: ``[n]`` of the audited model (see `margin`), which must not be among its references.
      reference_margins: ``[models, n]``.
      reference_member: ``[models, n]`` whether each model was trained on each row.
      population: ``[n]`` booleans that mark known non-members.
    """
    xp = namespace(margins, reference_margins, reference_member, population)
    signals = xp.concatenate([xp.asarray(margins)[None], xp.asarray(reference_margins)])
    panel = Panel.of_one(1.0 * signals[None], xp.asarray(reference_member))
    ratios = _log_ratio(panel, _at(panel, 1.0), offline=offline, a=a)[0, 0]
    ladder = xp.sort(xp.where(population, ratios, xp.inf))
    return xp.searchsorted(ladder, ratios, side="left") / xp.maximum(xp.sum(population), 1)


def _log_ratio(panel: Panel, fit: Fit, *, offline: bool, a: float) -> Array:
    xp, margins = namespace(panel.signals), panel.signals[0] / fit.temperature
    # The chance of being wrong is kept apart, since near 1 a float would tie the rows.
    rights, wrongs = (panel.compare(sigmoid(sign * margins), sign * fit.gap) for sign in (1, -1))
    if offline:
        right, wrong = ((1 + a) * rights[1].mean + 1 - a) / 2, (1 + a) * wrongs[1].mean / 2
    else:
        right, wrong = ((inside.mean + outside.mean) / 2 for inside, outside in (rights, wrongs))
    near_one = xp.log1p(-xp.minimum(wrong, 0.5))
    expected = xp.where(wrong < 0.5, near_one, xp.log(xp.maximum(right, 1e-30)))
    return -softplus(-panel.attacked(margins)) - expected
