"""LiRA, offline: compares the output with those of models trained without the record."""

from ml_collections import ConfigDict

from jaxdgp.attacks.core.arrays import Array, namespace
from jaxdgp.attacks.core.protocol import Evidence, shared_options
from jaxdgp.attacks.core.references import Answers, compare_all

NEEDS = ("outputs", "references")
ROW_BY_ROW = True
default_config = shared_options()


def score(config: ConfigDict, evidence: Evidence) -> Array:
    return _z_score(evidence.margins, evidence.trained_without)


def lira_offline(margins: Array, reference_margins: Array, reference_member: Array) -> Array:
    """Offline LiRA: the z-score of ``m`` among the ``k`` models trained without the row.

    The variance is that of `lira`, times ``1 + 1/k`` for the error of the mean. Without that
    factor, rows with fewer such models would crowd the tail for no fault of the audited model.
    The arguments are those of `lira`.
    """
    return _z_score(margins, compare_all(reference_margins, reference_member)[1])


def _z_score(margins: Array, outside: Answers) -> Array:
    xp = namespace(outside.count)
    widening = 1 + 1 / xp.maximum(outside.count, 1)
    return (margins - outside.mean) / xp.sqrt(outside.variance * widening)
