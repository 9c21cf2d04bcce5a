"""Membership attacks as functions of arrays. All but `one_run_epsilon` work under jit and vmap.

Scores and curves keep the kind of array that they are given: JAX arrays stay on the device, and
NumPy arrays stay on the host in their own precision, with nothing to compile.

Each file here is one attack of runs, fleets and audits: see `jaxdgp.attacks.core.protocol`. A
function that has its attack's name is imported from that file, or the file would later replace it.
"""

from jaxdgp.attacks.core.network import classifier_logits, fit_classifier
from jaxdgp.attacks.core.one_run import one_run_epsilon
from jaxdgp.attacks.core.roc import Roc, roc_curve
from jaxdgp.attacks.core.scores import margin
from jaxdgp.attacks.entropy import entropy
from jaxdgp.attacks.lira import lira
from jaxdgp.attacks.lira_offline import lira_offline
from jaxdgp.attacks.modified_entropy import modified_entropy
from jaxdgp.attacks.rmia import rmia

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
