"""What the ROC curves of all of a fleet's models show, computed on the device.

Scores are ``[models, rows]``. So are weights, which are above 0 for a "member", below 0 for a
"non-member", and 0 for a row that is left out.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdgp.attacks import Roc
from jaxdgp.evaluation.membership import LEAST_FALSE_POSITIVES, RATES
from jaxdgp.fleets.scores import blocks
from jaxdgp.results import curves as stored
from jaxdgp.types import GROUPS

# Each rate, and then the half and the double of each, between which the curve's slope is read.
_READ_AT = (*RATES, *(rate / 2 for rate in RATES), *(2 * rate for rate in RATES))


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
    rates, parts = RATES if groups is None else _READ_AT, []
    for _, own, *rest in _padded(scores, weights, groups):
        parts.append(_curves(own, _order(own), *rest, rates))
    *values, beyond = (np.concatenate(each).astype(np.float64) for each in zip(*parts, strict=True))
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
    parts = _padded(scores, weights, None)
    return np.concatenate([_areas(own, _order(own), signed) for _, own, signed, _ in parts])


def is_few(non_members: float, rate: float) -> bool:
    return non_members * rate < LEAST_FALSE_POSITIVES - 1e-9


def tpr_errors(
    scores: np.ndarray, weights: np.ndarray, groups: np.ndarray, curves: Curves, column: int
) -> np.ndarray:
    """``[models, GROUPS]``. A non-member above the cut raises it, which costs members."""
    half, double = column + len(RATES), column + 2 * len(RATES)
    rise = np.nanmean(curves.tpr[:, double] - curves.tpr[:, half])
    slope = rise / (1.5 * RATES[column])
    cuts = curves.cut[:, column].astype(np.float32)
    parts = _padded(scores, weights, groups)
    return np.concatenate([_tpr_errors(*rest, cuts[block], slope) for block, *rest in parts])


def _padded(
    scores: np.ndarray, weights: np.ndarray, groups: np.ndarray | None
) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray | None]]:
    """Blocks of models, with rows that weigh nothing added so that contrasts share compilations."""
    rows = scores.shape[1]
    step = min(max(1 << (rows - 1).bit_length(), 1024), 8192)
    extra = (0, -rows % step)
    groups = None if groups is None else np.pad(groups, extra)
    for block in blocks(len(scores), 8 * (rows + extra[1])):
        lowest = np.pad(scores[block], ((0, 0), extra), constant_values=-np.inf)
        yield block, lowest, np.pad(weights[block], ((0, 0), extra)), groups


def _shares(weights: Array) -> tuple[Array, Array]:
    """Each row's share of the members, and of the non-members."""
    members, others = jnp.maximum(weights, 0), jnp.maximum(-weights, 0)
    return members / members.sum(), others / others.sum()


@jax.jit
def _tpr_errors(scores: Array, weights: Array, groups: Array, cuts: Array, slope: float) -> Array:
    def of_model(above: Array, weights: Array) -> Array:
        hits, alarms = (each * (above - (each * above).sum()) for each in _shares(weights))
        return jax.ops.segment_sum(hits - slope * alarms, groups, GROUPS)

    return jax.vmap(of_model)(scores >= cuts[:, None], weights)


def _order(scores: np.ndarray) -> Array | np.ndarray:
    """Each model's rows from the highest score down."""
    if jax.default_backend() != "cpu":
        return jnp.argsort(-jnp.asarray(scores))
    # NumPy sorts 16-bit keys by radix. Two passes of that beat its other sorts, and XLA's.
    bits = np.asarray(scores, np.float32).view(np.int32)
    keys = (bits ^ (~(bits >> 31) & 0x7FFFFFFF)).view(np.uint32)
    order = np.empty(scores.shape, np.int32)
    for own, low, high in zip(
        order, keys.astype(np.uint16), (keys >> 16).astype(np.uint16), strict=True
    ):
        by_low = low.argsort(kind="stable")
        own[:] = by_low[high[by_low].argsort(kind="stable")]
    return order


def _roc(falling: Array, weights: Array) -> Roc:
    """`jaxdgp.attacks.roc_curve` of rows that are in order already."""
    is_end, count = jnp.append(falling[1:] != falling[:-1], True), len(falling)
    end_of_tie = jax.lax.cummin(jnp.where(is_end, jnp.arange(count), count), reverse=True)

    def rate(mass: Array) -> Array:
        accused = jnp.cumsum(jnp.maximum(mass, 0))
        return jnp.append(0.0, accused[end_of_tie] / accused[-1])

    return Roc(rate(-weights), rate(weights), jnp.append(jnp.inf, falling))


@jax.jit
@jax.vmap
def _areas(scores: Array, order: Array, weights: Array) -> Array:
    roc, ends = _roc(scores[order], weights[order]), (1.0, *(2 * rate for rate in RATES))
    return jnp.stack([roc._replace(fpr=jnp.minimum(roc.fpr, end)).auc() / end for end in ends])


@functools.partial(jax.jit, static_argnums=4)
def _curves(
    scores: Array, order: Array, weights: Array, groups: Array | None, rates: tuple[float, ...]
) -> tuple[Array, ...]:
    def of_model(scores: Array, order: Array, weights: Array) -> tuple[Array, ...]:
        falling, weights = scores[order], weights[order]
        roc = _roc(falling, weights)
        fpr, tpr, cut = map(jnp.stack, zip(*(roc.at(each) for each in rates), strict=True))
        beyond = jnp.where(falling < cut[:, None], falling, -jnp.inf).max(1)
        auc, drawn, errors = roc.auc(), jnp.zeros(0), jnp.zeros(0)
        if groups is not None:
            # DeLong's terms, as in `Ranking.auc`.
            is_start = jnp.append(True, falling[1:] != falling[:-1])
            start = jax.lax.cummax(jnp.where(is_start, jnp.arange(len(falling)), 0))
            members, others = _shares(weights)
            terms = members * (1 - (roc.fpr[start] + roc.fpr[1:]) / 2 - auc)
            terms += others * ((roc.tpr[start] + roc.tpr[1:]) / 2 - auc)
            errors = jax.ops.segment_sum(terms, groups[order], GROUPS)
            drawn = jnp.interp(stored.RATES, roc.fpr, roc.tpr)
        return auc, roc.advantage(), tpr, fpr, cut, drawn, errors, beyond

    return jax.vmap(of_model)(scores, order, weights)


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
