"""Losses as functions of arrays, for any training loop. All work under jit, vmap and grad."""

from jaxdgp.losses.classification import cross_entropy
from jaxdgp.losses.csd import orthogonality_penalty
from jaxdgp.losses.irm import irm_penalty
from jaxdgp.losses.matches import contrastive_loss, match_penalty

__all__ = [
    "contrastive_loss",
    "cross_entropy",
    "irm_penalty",
    "match_penalty",
    "orthogonality_penalty",
]
