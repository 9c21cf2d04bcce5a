"""Attacks that compare a model with reference models: LiRA and RMIA.

All take margins (see `margin`), and score members high. The audited model must not be among its
references.
"""

from jaxdgp.attacks.arrays import Array, namespace, sigmoid

# With fewer models than this on a side, a row's own variance is noisier than the pooled one.
MODELS_FOR_OWN_VARIANCE = 32
VARIANCE_FLOOR = 1e-6


def lira(margins: Array, reference_margins: Array, reference_member: Array) -> Array:
    """Online LiRA (Carlini et al., 2022): ``log N(m; trained with) - log N(m; trained without)``.

    Each row has its own two means. Variances are pooled over rows, except where a row has 32
    models or more on a side. A row with no model on one side takes that mean from its other side
    and the average gap between sides.

    Args:
      margins: ``[n]`` of the audited model.
      reference_margins: ``[models, n]``.
      reference_member: ``[models, n]`` whether each model was trained on each row.
    """
    xp = namespace(margins, reference_margins, reference_member)
    values, inside = xp.asarray(reference_margins), xp.asarray(reference_member, dtype=bool)

    def log_density(mean: Array, side: Array) -> Array:
        variance = _variance(values, side, mean)
        return -0.5 * ((margins - mean) ** 2 / variance + xp.log(variance))

    mean_in, mean_out = _means(values, inside)
    return log_density(mean_in, inside) - log_density(mean_out, ~inside)


def lira_offline(margins: Array, reference_margins: Array, reference_member: Array) -> Array:
    """Offline LiRA: the z-score of ``m`` among the ``k`` models trained without the row.

    The variance is that of `lira`, times ``1 + 1/k`` for the error of the mean. Without that
    factor, rows with fewer such models would crowd the tail for no fault of the audited model.
    The arguments are those of `lira`.
    """
    xp = namespace(margins, reference_margins, reference_member)
    values, inside = xp.asarray(reference_margins), xp.asarray(reference_member, dtype=bool)
    _, mean = _means(values, inside)
    widening = 1 + 1 / xp.maximum((~inside).sum(0), 1)
    return (margins - mean) / xp.sqrt(_variance(values, ~inside, mean) * widening)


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
      margins: ``[n]`` of the audited model.
      reference_margins: ``[models, n]``.
      reference_member: ``[models, n]`` whether each model was trained on each row.
      population: ``[n]`` booleans that mark known non-members.
    """
    ratio = rmia_ratio(margins, reference_margins, reference_member, offline=offline, a=a)
    return share_beaten(ratio, population)


def rmia_ratio(
    margins: Array, reference_margins: Array, reference_member: Array, *, offline: bool, a: float
) -> Array:
    xp = namespace(margins, reference_margins, reference_member)
    inside = xp.asarray(reference_member, dtype=bool)
    p_in, p_out = _means(sigmoid(xp.asarray(reference_margins)), inside)
    expected = ((1 + a) * p_out + 1 - a) / 2 if offline else (p_in + p_out) / 2
    return sigmoid(xp.asarray(margins)) / xp.maximum(expected, 1e-30)


def share_beaten(values: Array, population: Array) -> Array:
    """For each row, the share of the rows in ``population`` whose value is below its own."""
    xp = namespace(values, population)
    ladder = xp.sort(xp.where(population, values, xp.inf))
    return xp.searchsorted(ladder, values, side="left") / xp.maximum(xp.sum(population), 1)


def _means(values: Array, inside: Array) -> tuple[Array, Array]:
    """Each row's mean over the models trained with it, and over those trained without."""
    xp = namespace(values, inside)
    count_in, count_out = inside.sum(0), (~inside).sum(0)
    mean_in = xp.where(inside, values, 0).sum(0) / xp.maximum(count_in, 1)
    mean_out = xp.where(inside, 0, values).sum(0) / xp.maximum(count_out, 1)
    both = (count_in > 0) & (count_out > 0)
    gap = xp.where(both, mean_in - mean_out, 0).sum() / xp.maximum(both.sum(), 1)
    return (
        xp.where(count_in > 0, mean_in, mean_out + gap),
        xp.where(count_out > 0, mean_out, mean_in - gap),
    )


def _variance(values: Array, side: Array, mean: Array) -> Array:
    xp = namespace(values, side)
    count = side.sum(0)
    squares = xp.where(side, (values - mean) ** 2, 0).sum(0)
    freedom = xp.maximum(count - 1, 0) * 1.0
    # One model a side shows no spread. Any common variance then ranks the rows alike.
    pooled = xp.where(freedom.sum() > 0, squares.sum() / xp.maximum(freedom.sum(), 1), 1.0)
    own = squares / xp.maximum(freedom, 1)
    return xp.maximum(xp.where(count >= MODELS_FOR_OWN_VARIANCE, own, pooled), VARIANCE_FLOOR)
