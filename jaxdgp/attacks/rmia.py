"""RMIA: asks how much more the model favours the record than the references do.

Zarifzadeh et al. (2024). Their score is the share of a population of non-members whose ratio a
row's ratio beats. The ratio itself ranks rows alike, with no ties and no rows set aside.
"""

from ml_collections import ConfigDict

from jaxdgp.attacks.core.arrays import Array, namespace, softplus
from jaxdgp.attacks.core.protocol import Evidence, shared_options
from jaxdgp.attacks.core.references import Answers, compare_all

NEEDS = ("outputs", "references", "online")
ROW_BY_ROW = True
default_config = shared_options("rmia_a")


def score(config: ConfigDict, evidence: Evidence) -> Array:
    sides = evidence.trained_with, evidence.trained_without
    return _log_ratio(evidence.margins, *sides, offline=not evidence.online, a=config.rmia_a)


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
    sides = compare_all(reference_margins, reference_member)
    ratios = _log_ratio(xp.asarray(margins), *sides, offline=offline, a=a)
    ladder = xp.sort(xp.where(population, ratios, xp.inf))
    return xp.searchsorted(ladder, ratios, side="left") / xp.maximum(xp.sum(population), 1)


def _log_ratio(
    margins: Array, inside: Answers, outside: Answers, *, offline: bool, a: float
) -> Array:
    xp = namespace(inside.right)
    if offline:
        right, wrong = ((1 + a) * outside.right + 1 - a) / 2, (1 + a) * outside.wrong / 2
    else:
        right, wrong = (inside.right + outside.right) / 2, (inside.wrong + outside.wrong) / 2
    near_one = xp.log1p(-xp.minimum(wrong, 0.5))
    return -softplus(-margins) - xp.where(wrong < 0.5, near_one, xp.log(xp.maximum(right, 1e-30)))
