"""Membership attacks as functions of arrays. All but `one_run_epsilon` work under jit and vmap.

Scores and curves keep the kind of array that they are given: JAX arrays stay on the device, and
NumPy arrays stay on the host in their own precision, with nothing to compile.
"""

from jaxdgp.attacks.classifier import classifier_logits, fit_classifier
from jaxdgp.attacks.one_run import one_run_epsilon
from jaxdgp.attacks.references import lira, lira_offline, rmia
from jaxdgp.attacks.roc import Roc, roc_curve
from jaxdgp.attacks.scores import entropy, margin, modified_entropy

__all__ = [
    "Roc",
    "classifier_logits",
    "entropy",
    "fit_classifier",
    "lira",
    "lira_offline",
    "margin",
    "modified_entropy",
    "one_run_epsilon",
    "rmia",
    "roc_curve",
]
