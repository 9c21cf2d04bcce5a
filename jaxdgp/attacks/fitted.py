"""Fitted: learns from the references what a member's output looks like beside theirs.

LiRA assumes Gaussians, and RMIA one formula. This is a logistic regression of membership on how
far the model stands from its references, with slopes that depend on what kind of row it is.
"""

from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict
from scipy import special

from jaxdgp.attacks.core.arrays import Array, namespace
from jaxdgp.attacks.core.panel import Panel
from jaxdgp.attacks.core.protocol import Evidence, shared_options

NEEDS = ("outputs", "references", "online", "panel")
SCALE_FREE = True
default_config = shared_options()

# A row's own spread is rough, so it is mixed with so many models' worth of the pooled one.
_POOLED_MODELS = 6
_RIDGE, _NEWTON_STEPS = 30.0, 6


class Norms(NamedTuple):
    """Of one signal: the references' pooled variance and gap, and their level's mean and spread."""

    variance: Array
    gap: Array
    centre: Array
    deviation: Array


class Fit(NamedTuple):
    """``slopes`` is ``[signals, distances, kinds]``; see `_terms`."""

    norms: tuple[Norms, ...]
    slopes: Array


def fit(config: ConfigDict, practice: Panel | None) -> Fit | None:
    if practice is None:
        return None
    norms = tuple(_norms(practice, values) for values in practice.signals)
    terms = [_terms(practice, *each) for each in zip(practice.signals, norms, strict=True)]
    products = np.stack([distances[:, None] * kinds for distances, kinds in terms])
    # With little to learn from, it stays near the sum of the offline and the online LiRA.
    start = np.zeros(products.shape[:3])
    start[0, 0, :2] = 0.2
    member = practice.attacked(practice.member).ravel()
    slopes = _regress(products.reshape(start.size, -1), member, start.ravel())
    return Fit(norms, slopes.reshape(start.shape))


def score(config: ConfigDict, evidence: Evidence) -> Array | None:
    if not evidence.online:
        return None
    panel, fitted, total = evidence.panel, evidence.fitted, 0.0
    for values, norms, slopes in zip(panel.signals, fitted.norms, fitted.slopes, strict=True):
        distances, kinds = _terms(panel, values, norms)
        for distance, own in zip(distances, slopes, strict=True):
            total += distance * sum(slope * kind for slope, kind in zip(own, kinds, strict=True))
    return total


def _norms(practice: Panel, values: np.ndarray) -> Norms:
    gap = practice.gap(values)
    inside, outside = practice.compare(values, gap)
    freedom = np.maximum(inside.count + outside.count - 2, 1)
    level = (inside.mean + outside.mean) / 2
    # The floors keep rounding errors from counting as a signal.
    variance = max((inside.squares + outside.squares).sum() / freedom.sum(), 1e-6)
    return Norms(variance, gap, level.mean(), max(level.std(), 1e-3))


def _terms(panel: Panel, values: Array, norms: Norms) -> tuple[Array, Array]:
    """Pieces of the model's distance from its references, and what describes the row."""
    xp, (inside, outside) = namespace(values), panel.compare(values, norms.gap)
    freedom = xp.maximum(inside.count + outside.count - 2, 0)
    squares = inside.squares + outside.squares + _POOLED_MODELS * norms.variance
    variance = squares / (freedom + _POOLED_MODELS)
    middle, spread = (inside.mean + outside.mean) / 2, xp.sqrt(variance)

    def bounded(x: Array, most: float) -> Array:
        return x / xp.sqrt(1 + (x / most) ** 2)

    def above(x: Array, knot: float) -> Array:
        return xp.maximum(x - knot, 0)

    x = bounded((panel.attacked(values) - middle) / spread, 5)
    gap = bounded((inside.mean - outside.mean) / spread, 6)
    level = bounded((middle - norms.centre) / norms.deviation, 4)
    width = bounded(xp.log(variance / norms.variance) / 2, 3)
    distances = [x, xp.ones_like(x), xp.abs(x), above(x, 1), above(-x, 1)]
    kinds = [
        xp.ones_like(gap),
        gap,
        above(gap, 1),
        width,
        level,
        above(-level, 0),
        above(-level, 1),
    ]
    return xp.stack(distances), xp.stack(kinds)


def _regress(inputs: np.ndarray, member: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Logistic regression on ``[inputs, examples]``, with a ridge that pulls towards ``start``."""
    slopes = np.zeros_like(start)
    for _ in range(_NEWTON_STEPS):
        chances = special.expit(slopes.astype(inputs.dtype) @ inputs)
        weighted = inputs * np.sqrt(chances * (1 - chances))
        curvature = weighted @ weighted.T + _RIDGE * np.eye(len(start))
        gradient = inputs @ (member - chances) - _RIDGE * (slopes - start)
        slopes = slopes + np.linalg.solve(curvature, gradient)
    return slopes
