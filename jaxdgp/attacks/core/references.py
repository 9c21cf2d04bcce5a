"""How reference models answer on each row, with and without training on it.

LiRA and RMIA need only sums over the references, and one matrix product gives those sums for any
number of attacked models. So a run, an audit and a fleet all come through `compare`.
"""

from typing import NamedTuple

from jaxdgp.attacks.core.arrays import Array, matmul, namespace

# With fewer models than this on a side, a row's own variance is noisier than the pooled one.
MODELS_FOR_OWN_VARIANCE = 32
VARIANCE_FLOOR = 1e-6


class Answers(NamedTuple):
    """For each row, of the references that were trained with it, or of those trained without.

    A row with no model on one side takes the other side's means, and the average gap between sides.

    Attributes:
      count: of those models.
      mean: of their margins.
      variance: of their margins. It is pooled over rows, unless the row has 32 models or more.
      squares: the sum of their squared distances from that mean.
    """

    count: Array
    mean: Array
    variance: Array
    squares: Array


class _Sums(NamedTuple):
    """One side. ``means`` are of the centred margin, and 0 without models."""

    counts: Array
    means: Array
    squares: Array
    freedom: Array


def compare(
    margins: Array, member: Array, chosen: Array, pooled: Array | None = None, gap: Array = None
) -> tuple[Answers, Answers]:
    """The answers with and without each row, ``[sets, n]``, for several sets of references.

    Args:
      margins: ``[models, n]``.
      member: ``[models, n]`` whether each was trained on each row.
      chosen: ``[sets, groups]``, true where a set holds a group. The models stand in equal groups,
        one after another: a fleet's in pairs.
      pooled: `pooled_sums` over all rows, if these are only a block of them.
      gap: between the sides. If it is given, nothing is pooled over rows.
    """
    xp, (centre, inside, outside) = namespace(margins, member), _sums(margins, member, chosen)
    shared = [each.squares / xp.maximum(each.freedom, 1) for each in (inside, outside)]
    if gap is None:
        pooled = _pooled(inside, outside, in_pool(member)) if pooled is None else pooled
        means = pooled[::2] / xp.maximum(pooled[1::2], 1)
        # One model a side shows no spread. Any common variance then ranks the rows alike.
        shared, gap = xp.where(pooled[1:4:2] > 0, means[:2], 1.0), means[2]

    def answers(own: _Sums, other: _Sums, gap: Array, shared: Array) -> Answers:
        mean = centre + xp.where(own.counts > 0, own.means, other.means + gap)
        alone = own.squares / xp.maximum(own.freedom, 1)
        variance = xp.where(own.counts >= MODELS_FOR_OWN_VARIANCE, alone, shared)
        return Answers(own.counts, mean, xp.maximum(variance, VARIANCE_FLOOR), own.squares)

    return answers(inside, outside, gap, shared[0]), answers(outside, inside, -gap, shared[1])


def compare_all(margins: Array, member: Array) -> tuple[Answers, Answers]:
    """`compare`, where all of the models are one model's references. The answers are ``[n]``."""
    xp = namespace(margins, member)
    inside, outside = compare(1.0 * xp.asarray(margins), xp.asarray(member), xp.ones((1, 1), bool))
    return Answers(*(each[0] for each in inside)), Answers(*(each[0] for each in outside))


def in_pool(member: Array) -> Array:
    """The rows that some model was trained on, or all if there are none.

    What is pooled over rows comes from these, so a target domain moves no source row's score.
    """
    return member.any(0) | ~member.any()


def pooled_sums(margins: Array, member: Array, chosen: Array, real: Array) -> Array:
    """``[6, sets, 1]``: what is pooled over the ``real`` rows. Those of blocks of rows add up."""
    return _pooled(*_sums(margins, member, chosen)[1:], real)


def _pooled(inside: _Sums, outside: _Sums, real: Array) -> Array:
    xp = namespace(inside.counts)
    both = xp.minimum(inside.counts * outside.counts, 1)
    gaps = both * (inside.means - outside.means)
    terms = inside.squares, inside.freedom, outside.squares, outside.freedom, gaps, both
    return xp.stack([(each * real).sum(1, keepdims=True) for each in terms])


def _sums(margins: Array, member: Array, chosen: Array) -> tuple[Array, _Sums, _Sums]:
    """Each row's mean margin, about which the sums are taken, and the two sides."""
    xp, centre = namespace(margins, member), margins.mean(0)
    centred = margins - centre

    def summed(values: Array) -> Array:
        # Not the total less a pair's own part: its rounding error would depend on membership.
        by_group = values.reshape(chosen.shape[1], -1, values.shape[1]).sum(1)
        return matmul(chosen.astype(values.dtype), by_group)

    def side(on: Array) -> _Sums:
        counts = summed(on)
        means = summed(on * centred) / xp.maximum(counts, 1)
        squares = xp.maximum(summed(on * centred**2) - counts * means**2, 0)
        # A lone model's square is only rounding error.
        return _Sums(counts, means, xp.where(counts > 1, squares, 0), xp.maximum(counts - 1, 0))

    inside = member.astype(bool).astype(margins.dtype)
    return centre, side(inside), side(1 - inside)
