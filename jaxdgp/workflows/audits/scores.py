"""Checks a model's scores, and brings them all to one form: logits with a column a class."""

import numpy as np

from jaxdgp.errors import InputError
from jaxdgp.workflows.audits.audit_input import Locate, refuse_first

# Far beyond any real logit, and small enough for float32 and for squares in float64.
_LARGEST_LOGIT = 1e30
_MOST_ROUNDED_DIGITS = 6
# How far rounding may carry a probability past 0 or 1. In bfloat16 the next after 1 is 1.008.
_SLACK = 0.01


def to_logits(
    scores: np.ndarray, kind: str, multi_label: bool, locate: Locate, notes: list[str]
) -> np.ndarray:
    """``scores`` is ``[n, columns]`` of logits, if that is its ``kind``, or else of probabilities.

    A single column is the positive class of two, unless the model is multi-label.
    """
    if scores.dtype.kind == "U":
        raise InputError(f"'{kind}' holds text. Give the model's scores as numbers.")
    if scores.dtype.kind != "f":
        scores = scores.astype(np.float64)
    refuse_first(~np.isfinite(scores), scores, kind, locate, "Every score must be finite.")
    independent = multi_label or scores.shape[1] == 1
    if kind != "logits":
        logits = _from_probabilities(scores, kind, independent, locate, notes)
    else:
        logits = np.clip(scores, -_LARGEST_LOGIT, _LARGEST_LOGIT)
        if scores.min() < scores.max() and look_like_probabilities(scores, independent):
            notes.append(
                "The logits all look like probabilities. If that is what they are, give them as "
                "`probs` or in `prob_` columns: read as logits, they distort the attacks."
            )
    if independent and not multi_label:
        return np.concatenate([np.zeros_like(logits), logits], axis=1)
    return logits


def from_true_class(
    probs: np.ndarray, labels: np.ndarray, classes: int, locate: Locate, notes: list[str]
) -> np.ndarray:
    """Logits that give each row's label its ``[n, 1]`` probability, and the others equal shares."""
    odds = to_logits(probs, "true_class_probs", True, locate, notes)
    if classes > 2:
        notes.append(
            "Only the true class's probability is given, and the other classes are taken to share "
            "the rest equally. The loss attack, LiRA and RMIA are exact. Accuracies and the other "
            "attacks are those of such a model."
        )
    return with_margins(odds, labels, classes)


def with_margins(margins: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """Logits that give each row's label these ``[n, 1]`` log-odds."""
    return np.where(labels[:, None] == np.arange(classes), margins, -np.log(classes - 1))


def look_like_probabilities(scores: np.ndarray, independent: bool) -> bool:
    within = scores.min() >= -_SLACK and scores.max() <= 1 + _SLACK
    return bool(within and (independent or sums_to_one(scores).all()))


def sums_to_one(probs: np.ndarray) -> np.ndarray:
    """Which rows add up to 1, as nearly as their rounding allows."""
    digits = _rounded_digits(probs)
    slack = _SLACK if digits is None else _SLACK + probs.shape[1] * 0.5 * 10.0**-digits
    return np.abs(probs.sum(1, dtype=np.float64) - 1) <= min(slack, 0.99)


def _rounded_digits(probs: np.ndarray) -> int | None:
    sample = probs[:: max(len(probs) // 1000, 1)].astype(np.float64)
    error = 4 * np.finfo(probs.dtype).eps * sample if probs.dtype.kind == "f" else 0
    for digits in range(1, _MOST_ROUNDED_DIGITS + 1):
        if (np.abs(sample - sample.round(digits)) <= error).all():
            return digits
    return None


def _from_probabilities(
    probs: np.ndarray, kind: str, independent: bool, locate: Locate, notes: list[str]
) -> np.ndarray:
    refuse_first(
        (probs < -_SLACK) | (probs > 1 + _SLACK),
        probs,
        kind,
        locate,
        "A probability lies from 0 to 1. Divide per cents by 100, and name logits as logits.",
    )
    if not independent and not (fine := sums_to_one(probs)).all():
        row = int(fine.argmin())
        raise InputError(
            f"The probabilities at {locate(row, 'probs', None)} add up to {probs[row].sum():.4g}, "
            "not 1. Give a column for every class or, for a multi-label model, a label for each."
        )
    digits = _rounded_digits(probs)
    probs = np.clip(probs, 0, 1, dtype=np.float64)
    certain = np.mean(probs == 1) if independent else np.mean((probs > 0).sum(1) == 1)
    if digits is not None or certain > 0.01:
        cause = (
            f"are rounded to {digits} decimal{'s' if digits > 1 else ''}"
            if digits is not None
            else f"are exactly 1 in {certain:.0%} of cases"
        )
        notes.append(
            f"The probabilities {cause}, which ties rows that an attacker with more digits could "
            "tell apart. If the model releases more than this, audit its logits."
        )
    if independent:
        return _log(probs) - _log(1 - probs)
    return _log(probs)


def _log(probs: np.ndarray) -> np.ndarray:
    """A zero counts as half of the smallest other probability: below all, and yet no outlier."""
    floor = max(probs.min(initial=1e-3, where=probs > 0) / 2, np.finfo(np.float64).tiny)
    return np.log(np.maximum(probs, floor))
