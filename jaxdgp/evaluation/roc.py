"""What the ROC curves of all attacked models show, computed on an accelerator if there is one.

Scores and weights are ``[models, rows]``, as a `Ranking` takes them.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from jaxdgp.attacks.core.arrays import Array, namespace
from jaxdgp.evaluation.blocks import blocks_of_models
from jaxdgp.evaluation.ranking import Ranking, shares
from jaxdgp.models.nn import ops
from jaxdgp.results import curves as stored
from jaxdgp.types import GROUPS

RATES = (0.01, 0.001)
# A true-positive rate that rests on fewer expected false positives than this is flagged.
LEAST_FALSE_POSITIVES = 10
# Each rate, and then the half and the double of each, between which the curve's slope is read.
_READ_AT = (*RATES, *(rate / 2 for rate in RATES), *(2 * rate for rate in RATES))
_Reader = Callable[[Ranking, Array | None], tuple[Array, ...]]


class Curves(NamedTuple):
    """A value for each model, or NaN for one that lacks a side.

    Attributes:
      auc: ``[models]``.
      advantage: ``[models]`` the largest ``tpr - fpr``.
      tpr: ``[models, rates]``, whose first columns are those of `RATES`.
      fpr: ``[models, rates]`` the rate achieved.
      cut: ``[models, rates]`` the least score that is called "member".
      drawn: ``[models, points]`` the curve as results store it.
      errors: ``[models, GROUPS]`` of the AUC, as `Errors.by_group`.
    """

    auc: np.ndarray
    advantage: np.ndarray
    tpr: np.ndarray
    fpr: np.ndarray
    cut: np.ndarray
    drawn: np.ndarray
    errors: np.ndarray


def roc_statistics(
    scores: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None = None,
    ranking: Ranking | None = None,
) -> Curves:
    """Each model has its own cut. At a rate for which its non-members are too few, all share one.

    Args:
      groups: ``[models, rows]`` of `Errors`. Without them, the errors and slopes are left out.
      ranking: of the only model, if the caller has it.
    """
    if ranking is not None:
        return Curves(*(np.asarray(each)[None] for each in _curves(ranking, groups)))
    curves = Curves(*_read(_curves, scores, weights, groups))
    whole = np.asarray((weights > 0).any(1) & (weights < 0).any(1))
    for each in curves:
        each[~whole] = np.nan
    others = np.count_nonzero(weights < 0) / max(whole.sum(), 1)
    for column, rate in enumerate(_READ_AT[: curves.cut.shape[1]]):
        if whole.sum() > 1 and is_few(others, RATES[column % len(RATES)]):
            shared = _shared_cut(scores, weights, whole, rate, curves.cut[:, column])
            for each, value in zip(curves[2:5], shared, strict=True):
                each[whole, column] = value
    return curves


def areas(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``[models, 1 + len(RATES)]``: the AUC, and the curve's mean height up to twice each rate.

    Those follow the true-positive rates, without their jumps as single rows cross a cut.
    """
    return _read(_areas, scores, weights, None)[0]


def is_few(non_members: float, rate: float) -> bool:
    return non_members * rate < LEAST_FALSE_POSITIVES - 1e-9


def side_totals(weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """``[2, models, GROUPS]``: each group's share of the members, and of the non-members."""
    with np.errstate(invalid="ignore"):
        return np.stack([_by_group(groups, each) for each in shares(weights)])


def tpr_errors(
    scores: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    totals: np.ndarray,
    curves: Curves,
    column: int,
) -> np.ndarray:
    """``[models, GROUPS]``. A non-member above the cut raises it, which costs members."""
    half, double = column + len(RATES), column + 2 * len(RATES)
    slope = np.nanmean(curves.tpr[:, double] - curves.tpr[:, half]) / (1.5 * RATES[column])
    above = np.nonzero(scores >= curves.cut[:, column, None].astype(scores.dtype))
    cells, errors = GROUPS * above[0] + groups[above], []
    for sign, rate, total in zip((1, -1), (curves.tpr, curves.fpr), totals, strict=True):
        mass = np.maximum(sign * weights[above], 0)
        named = np.bincount(cells, mass, total.size).reshape(total.shape)
        named = named / np.maximum(named.sum(1, keepdims=True), 1e-300)
        errors.append(rate[:, column, None] * (named - total))
    return errors[0] - slope * errors[1]


def _read(
    reader: _Reader, scores: np.ndarray, weights: np.ndarray, groups: np.ndarray | None
) -> list[np.ndarray]:
    """What ``reader`` finds in the ranking of each block of models, joined."""
    # XLA's sorts and running sums are slow on a CPU, and slow to compile.
    on_host, arrays = ops.path() == "cpu", [scores, weights, groups]
    if not on_host:
        # Rows that weigh nothing are added, so that contrasts share compilations.
        rows = scores.shape[1]
        extra = (0, 0), (0, -rows % min(max(1 << (rows - 1).bit_length(), 1024), 8192))
        arrays = jax.tree.map(lambda each: np.pad(each, extra), arrays)
        arrays[0][:, rows:] = -np.inf
    with np.errstate(invalid="ignore"):
        found = [
            (_read_block if on_host else _read_on_device)(
                reader, *(each if each is None else each[block] for each in arrays)
            )
            for block in blocks_of_models(len(scores), scores.shape[1], on_host)
        ]
    return [np.concatenate(each, dtype=float) for each in zip(*found, strict=True)]


def _read_block(
    reader: _Reader, scores: Array, weights: Array, groups: Array | None
) -> tuple[Array, ...]:
    return reader(Ranking(scores, weights), groups)


_read_on_device = jax.jit(_read_block, static_argnums=0)


def _areas(ranking: Ranking, _: Array | None) -> tuple[Array]:
    xp, (fpr, tpr, _) = namespace(ranking.scores), ranking.roc
    found = [ranking.roc.auc()]
    if xp is np:  # Only the start of a curve counts from here on.
        steps = np.count_nonzero((fpr < 2 * max(RATES)).any(0))
        fpr, tpr = fpr[:, : steps + 1], tpr[:, : steps + 1]
    heights = (tpr[:, 1:] + tpr[:, :-1]) / 2
    found += [(xp.diff(xp.minimum(fpr, 2 * rate)) * heights).sum(1) / (2 * rate) for rate in RATES]
    return (xp.stack(found, 1),)


def _curves(ranking: Ranking, groups: Array | None) -> tuple[Array, ...]:
    xp, roc = namespace(ranking.scores), ranking.roc
    points = [roc.at(rate) for rate in (RATES if groups is None else _READ_AT)]
    fpr, tpr, cut = (xp.stack(each, -1) for each in zip(*points, strict=True))
    drawn = errors = cut[..., :0]
    if groups is not None:
        errors = _by_group(ranking.in_order(groups), ranking.auc_terms)
        draw = functools.partial(xp.interp, stored.RATES)
        drawn = xp.vectorize(draw, signature="(n),(n)->(k)")(roc.fpr, roc.tpr)
    return roc.auc(), roc.advantage(), tpr, fpr, cut, drawn, errors


def _by_group(groups: Array, values: Array) -> Array:
    """``[..., GROUPS]``: the sums of ``[..., rows]`` values."""
    xp, models = namespace(values), values.size // values.shape[-1]
    cells = groups.reshape(models, -1) + GROUPS * xp.arange(models)[:, None]
    length = {"minlength" if xp is np else "length": GROUPS * models}
    return xp.bincount(cells.ravel(), values.ravel(), **length).reshape(*values.shape[:-1], GROUPS)


def _shared_cut(
    scores: np.ndarray, weights: np.ndarray, whole: np.ndarray, rate: float, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The ``whole`` models' two rates at the lowest cut whose mean false-positive rate will do.

    Just below the least of their ``own`` cuts all are past the rate, so no lower score is sorted.
    """
    below = scores < own[:, None].astype(scores.dtype)
    least = np.where(below, scores, -np.inf).max(1)[whole].min()
    models, rows = np.nonzero((scores >= least) & whole[:, None])
    values, mass = scores[models, rows], weights[models, rows]
    members = np.maximum(weights, 0).sum(1, dtype=float)
    hits = np.maximum(mass, 0) / members[models]
    alarms = np.maximum(-mass, 0) / (members - weights.sum(1, dtype=float))[models]
    order = np.argsort(-values)
    too_many = np.cumsum(alarms[order]) > rate * whole.sum() * (1 + 1e-6)
    accused = (values > values[order][too_many].max(initial=-np.inf)) & (mass != 0)
    tpr, fpr = (np.bincount(models, each * accused, len(scores))[whole] for each in (hits, alarms))
    return tpr, fpr, float(values[accused].min(initial=np.inf))
