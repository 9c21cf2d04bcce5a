"""Losses as functions of arrays, for any training loop. All work under jit, vmap and grad."""

from jaxdgp.methods.losses.adversarial import reverse_gradient
from jaxdgp.methods.losses.alignment import coral_penalty, mmd_penalty
from jaxdgp.methods.losses.classification import cross_entropy
from jaxdgp.methods.losses.csd import orthogonality_penalty
from jaxdgp.methods.losses.irm import irm_penalty
from jaxdgp.methods.losses.matches import contrastive_loss, match_penalty
from jaxdgp.methods.losses.risks import group_dro_loss, vrex_penalty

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
