"""What the ROC curves of all of a fleet's models show, computed on the device."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdgp.attacks import Roc
from jaxdgp.evaluation.membership import LEAST_FALSE_POSITIVES, RATES
from jaxdgp.fleets.scores import blocks


class Curves(NamedTuple):
    """A value for each model, or NaN for one that lacks a side.

    Attributes:
      auc: ``[models]``.
      advantage: ``[models]`` the largest ``tpr - fpr``.
      tpr: ``[models, rates]``.
      fpr: ``[models, rates]`` the rate achieved.
      cut: ``[models, rates]`` the least score that is called "member".
    """

    auc: np.ndarray
    advantage: np.ndarray
    tpr: np.ndarray
    fpr: np.ndarray
    cut: np.ndarray


def roc_statistics(
    scores: np.ndarray, samples: Sequence[np.ndarray], rates: tuple[float, ...] = RATES
) -> list[Curves]:
    """The curves of ``scores`` ``[models, rows]`` under each of some signed weights, as in `Sides`.

    Each model has its own cut. At a rate for which its non-members are too few, all share one cut,
    taken on their trials together.
    """
    parts = []
    for block in blocks(len(scores), 8 * scores.shape[1] * len(samples)):
        weights = np.stack([sample[block] for sample in samples], 1)
        parts.append(jax.device_get(_curves(scores[block], _order(scores[block]), weights, rates)))
    joined = [np.concatenate(each).astype(np.float64) for each in zip(*parts, strict=True)]
    found = []
    for at, weights in enumerate(samples):
        *values, beyond = (each[:, at] for each in joined)
        curves, whole = Curves(*values), (weights > 0).any(1) & (weights < 0).any(1)
        for each in curves:
            each[~whole] = np.nan
        for column, rate in enumerate(rates):
            if whole.any() and is_few(np.count_nonzero(weights < 0) / whole.sum(), rate):
                shared = _shared_cut(scores, weights, whole, rate, beyond[whole, column].min())
                for each, value in zip(curves[2:], shared, strict=True):
                    each[whole, column] = value
        found.append(curves)
    return found


def is_few(non_members: float, rate: float) -> bool:
    return non_members * rate < LEAST_FALSE_POSITIVES - 1e-9


def _order(scores: np.ndarray) -> Array | np.ndarray:
    """Each model's rows from the highest score down."""
    # NumPy's sort uses a CPU's vector instructions, and XLA's does not.
    if jax.default_backend() == "cpu":
        return np.argsort(-scores).astype(np.int32)
    return jnp.argsort(-jnp.asarray(scores))


@functools.partial(jax.jit, static_argnums=3)
def _curves(
    scores: Array, order: Array, weights: Array, rates: tuple[float, ...]
) -> tuple[Array, ...]:
    def of_model(scores: Array, order: Array, weights: Array) -> tuple[Array, ...]:
        falling, count = scores[order], len(scores)
        is_end = jnp.append(falling[1:] != falling[:-1], True)
        end_of_tie = jax.lax.cummin(jnp.where(is_end, jnp.arange(count), count), reverse=True)
        thresholds = jnp.append(jnp.inf, falling)

        def rate(mass: Array) -> Array:
            accused = jnp.cumsum(jnp.maximum(mass, 0))
            return jnp.append(0.0, accused[end_of_tie] / accused[-1])

        def of_sample(weights: Array) -> tuple[Array, ...]:
            roc = Roc(rate(-weights[order]), rate(weights[order]), thresholds)
            fpr, tpr, cut = map(jnp.stack, zip(*(roc.at(each) for each in rates), strict=True))
            beyond = jnp.where(falling < cut[:, None], falling, -jnp.inf).max(1)
            return roc.auc(), roc.advantage(), tpr, fpr, cut, beyond

        return jax.vmap(of_sample)(weights)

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
