"""What the ROC curves of all of a fleet's models show, computed on an accelerator if there is one.

Scores are ``[models, rows]``. So are weights, which are above 0 for a "member", below 0 for a
"non-member", and 0 for a row that is left out.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxdgp.attacks.core.arrays import Array, namespace
from jaxdgp.attacks.core.roc import ordered_roc, placements
from jaxdgp.evaluation.fleets.scores import blocks
from jaxdgp.evaluation.membership import LEAST_FALSE_POSITIVES, RATES
from jaxdgp.models.nn import ops
from jaxdgp.results import curves as stored
from jaxdgp.types import GROUPS

# Each rate, and then the half and the double of each, between which the curve's slope is read.
_READ_AT = (*RATES, *(rate / 2 for rate in RATES), *(2 * rate for rate in RATES))
_OfModel = Callable[..., tuple[Array, ...]]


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
    scores: np.ndarray, weights: np.ndarray, groups: np.ndarray | None = None
) -> Curves:
    """Each model has its own cut. At a rate for which its non-members are too few, all share one.

    Args:
      groups: each row's group of `Errors`. Without them, the errors and slopes are left out.
    """
    rates = RATES if groups is None else _READ_AT
    *values, beyond = _for_each_model(_curves, scores, weights, groups, rates)
    curves, whole = Curves(*values), np.asarray((weights > 0).any(1) & (weights < 0).any(1))
    for each in curves:
        each[~whole] = np.nan
    others = np.count_nonzero(weights < 0) / max(whole.sum(), 1)
    for column, rate in enumerate(rates):
        if whole.any() and is_few(others, RATES[column % len(RATES)]):
            shared = _shared_cut(scores, weights, whole, rate, beyond[whole, column].min())
            for each, value in zip(curves[2:5], shared, strict=True):
                each[whole, column] = value
    return curves


def areas(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``[models, 1 + len(RATES)]``: the AUC, and the curve's mean height up to twice each rate.

    Those follow the true-positive rates, without their jumps as single rows cross a cut.
    """
    return _for_each_model(_areas, scores, weights, None, RATES)[0]


def is_few(non_members: float, rate: float) -> bool:
    return non_members * rate < LEAST_FALSE_POSITIVES - 1e-9


def tpr_errors(
    scores: np.ndarray, weights: np.ndarray, groups: np.ndarray, curves: Curves, column: int
) -> np.ndarray:
    """``[models, GROUPS]``. A non-member above the cut raises it, which costs members."""
    half, double = column + len(RATES), column + 2 * len(RATES)
    rise = np.nanmean(curves.tpr[:, double] - curves.tpr[:, half])
    slope = rise / (1.5 * RATES[column])
    above = scores >= curves.cut[:, column, None].astype(np.float32)

    def of_model(above: np.ndarray, weights: np.ndarray) -> np.ndarray:
        hits, alarms = (each * (above - each @ above) for each in _shares(weights))
        return np.bincount(groups, hits - slope * alarms, GROUPS)

    with np.errstate(invalid="ignore"):
        return np.stack([of_model(*each) for each in zip(above, weights, strict=True)])


def _for_each_model(
    function: _OfModel,
    scores: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    rates: tuple[float, ...],
) -> list[np.ndarray]:
    """Stacks ``function(falling scores, their weights, their groups, rates)`` over the models."""
    if ops.path() == "cpu":
        # XLA's sorts and running sums are slow on a CPU, and slow to compile.
        with np.errstate(invalid="ignore"):
            found = [
                function(
                    own[at], signed[at].astype(float), None if groups is None else groups[at], rates
                )
                for own, signed, at in zip(scores, weights, map(_order, scores), strict=True)
            ]
        return [np.array(each, float) for each in zip(*found, strict=True)]
    # Rows that weigh nothing are added, so that contrasts share compilations.
    rows = scores.shape[1]
    extra = (0, -rows % min(max(1 << (rows - 1).bit_length(), 1024), 8192))
    scores = np.pad(scores, ((0, 0), extra), constant_values=-np.inf)
    weights = np.pad(weights, ((0, 0), extra))
    groups = None if groups is None else np.pad(groups, extra)
    found = [
        _on_device(function, scores[block], weights[block], groups, rates)
        for block in blocks(len(scores), 8 * scores.shape[1])
    ]
    return [np.concatenate(each, dtype=float) for each in zip(*found, strict=True)]


@functools.partial(jax.jit, static_argnums=(0, 4))
def _on_device(
    function: _OfModel, scores: Array, weights: Array, groups: Array, rates: tuple[float, ...]
) -> tuple[Array, ...]:
    def of_model(scores: Array, weights: Array) -> tuple[Array, ...]:
        at = jnp.argsort(-scores)
        return function(scores[at], weights[at], None if groups is None else groups[at], rates)

    return jax.vmap(of_model)(scores, weights)


def _order(scores: np.ndarray) -> np.ndarray:
    """From the highest score down. Two passes of NumPy's radix sort beat its other sorts."""
    bits = np.asarray(scores, np.float32).view(np.int32)
    keys = (bits ^ (~(bits >> 31) & 0x7FFFFFFF)).view(np.uint32)
    by_low = keys.astype(np.uint16).argsort(kind="stable")
    return by_low[(keys >> 16).astype(np.uint16)[by_low].argsort(kind="stable")]


def _shares(weights: Array) -> tuple[Array, Array]:
    """Each row's share of the members, and of the non-members."""
    xp = namespace(weights)
    members, others = xp.maximum(weights, 0), xp.maximum(-weights, 0)
    return members / members.sum(), others / others.sum()


def _areas(falling: Array, weights: Array, _: None, rates: tuple[float, ...]) -> tuple[Array]:
    xp, roc = namespace(falling), ordered_roc(falling, *_shares(weights))
    heights = roc.tpr[1:] + roc.tpr[:-1]
    ends = 1.0, *(2 * rate for rate in rates)
    return (xp.stack([(xp.diff(xp.minimum(roc.fpr, e)) * heights).sum() / (2 * e) for e in ends]),)


def _curves(
    falling: Array, weights: Array, groups: Array | None, rates: tuple[float, ...]
) -> tuple[Array, ...]:
    xp, (members, others) = namespace(falling), _shares(weights)
    roc = ordered_roc(falling, members, others)
    fpr, tpr, cut = map(xp.stack, zip(*(roc.at(each) for each in rates), strict=True))
    beyond = xp.where(falling < cut[:, None], falling, -xp.inf).max(1)
    auc, drawn, errors = roc.auc(), xp.zeros(0), xp.zeros(0)
    if groups is not None:
        beaten, beaten_by = placements(roc)
        terms = members * (beaten - auc) + others * (beaten_by - auc)
        errors = xp.bincount(groups, terms, **{"minlength" if xp is np else "length": GROUPS})
        drawn = xp.interp(stored.RATES, roc.fpr, roc.tpr)
    return auc, roc.advantage(), tpr, fpr, cut, drawn, errors, beyond


def _shared_cut(
    scores: np.ndarray, weights: np.ndarray, whole: np.ndarray, rate: float, least: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """The ``whole`` models' two rates at the lowest cut whose mean false-positive rate will do.

    At ``least`` every one of them is past the rate, so no lower score need be sorted.
    """
    totals = [np.maximum(sign * weights, 0).sum(1, dtype=np.float64) for sign in (1, -1)]
    models, rows = np.nonzero((scores >= least) & (weights != 0) & whole[:, None])
    values, mass = scores[models, rows], weights[models, rows]
    hits, alarms = (
        np.maximum(sign * mass, 0) / total[models]
        for sign, total in zip((1, -1), totals, strict=True)
    )
    order = np.argsort(-values)
    too_many = np.cumsum(alarms[order]) > rate * whole.sum() * (1 + 1e-6)
    accused = values > values[order][too_many].max(initial=-np.inf)
    tpr, fpr = (np.bincount(models, each * accused, len(scores))[whole] for each in (hits, alarms))
    return tpr, fpr, float(values[accused].min(initial=np.inf))
