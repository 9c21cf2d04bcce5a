"""Losses as functions of arrays, for any training loop. All work under jit, vmap and grad."""

from jaxdgp.losses.adversarial import reverse_gradient
from jaxdgp.losses.alignment import coral_penalty, mmd_penalty
from jaxdgp.losses.classification import cross_entropy
from jaxdgp.losses.csd import orthogonality_penalty
from jaxdgp.losses.irm import irm_penalty
from jaxdgp.losses.matches import contrastive_loss, match_penalty
from jaxdgp.losses.risks import group_dro_loss, vrex_penalty

__all__ = [
    "contrastive_loss",
    "coral_penalty",
    "cross_entropy",
    "group_dro_loss",
    "irm_penalty",
    "match_penalty",
    "mmd_penalty",
    "orthogonality_penalty",
    "reverse_gradient",
    "vrex_penalty",
]
