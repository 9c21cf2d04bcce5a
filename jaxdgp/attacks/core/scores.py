"""What one prediction gives away: its loss, its entropy and its modified entropy.

Everything is computed from log-odds. A float32 probability is exactly 1 once its logit leads by
17, which would tie the very rows that an attacker wants to tell apart.
"""

import numpy as np

from jaxdgp.attacks.core.arrays import Array, namespace, sigmoid, softplus


def margin(logits: Array, labels: Array) -> Array:
    """The log-odds of the true class, ``m = z_y - logsumexp(other logits)``. Members score high.

    It is the score of the loss attack, since cross-entropy is ``softplus(-m)``, and the input of
    `lira` and `rmia`.

    Args:
      logits: ``[..., classes]``, finite.
      labels: ``[...]`` integer classes.
    """
    xp = namespace(logits, labels)
    logits = xp.asarray(logits)
    is_label = one_hot(xp.asarray(labels), logits.shape[-1])
    others = xp.where(is_label, -xp.inf, logits)
    rival = others.max(-1)
    lead = xp.where(is_label, logits, 0).sum(-1) - rival
    return lead - xp.log(xp.exp(others - rival[..., None]).sum(-1))


def entropy(logits: Array) -> Array:
    """``-sum_j p_j log p_j``. Members score low.

    Args:
      logits: ``[..., classes]``, finite.
    """
    surprise = softplus(-_log_odds(logits))
    return (namespace(logits).exp(-surprise) * surprise).sum(-1)


def modified_entropy(logits: Array, labels: Array) -> Array:
    """``-(1 - p_y) log p_y - sum_{j != y} p_j log(1 - p_j)`` (Song and Mittal, 2021).

    Members score low. Unlike entropy, it is high for a confident mistake.

    Args:
      logits: ``[..., classes]``, finite.
      labels: ``[...]`` integer classes.
    """
    xp = namespace(logits, labels)
    odds = _log_odds(xp.asarray(logits))
    is_label = one_hot(xp.asarray(labels), odds.shape[-1])
    error = xp.where(is_label, -odds, odds)
    return (sigmoid(error) * softplus(error)).sum(-1)


def one_hot(labels: Array, classes: int) -> Array:
    """``[..., classes]`` booleans. On the host they lie class by class, as the logits do."""
    xp = namespace(labels)
    if xp is np:
        return np.equal(np.asarray(labels)[..., None], np.arange(classes), order="F")
    return xp.arange(classes) == labels[..., None]


def _log_odds(logits: Array) -> Array:
    """``log(p_j / (1 - p_j))`` of every class."""
    xp = namespace(logits)
    logits = xp.asarray(logits)
    top = logits.argmax(-1)
    is_top = one_hot(top, logits.shape[-1])
    shifted = logits - logits.max(-1, keepdims=True)
    mass = xp.where(is_top, 0, xp.exp(shifted))
    # Taking a class off the total loses no digits unless it is the top one.
    lesser = shifted - xp.log1p(mass.sum(-1, keepdims=True) - mass)
    return xp.where(is_top, margin(logits, top)[..., None], lesser)
