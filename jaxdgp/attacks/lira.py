"""LiRA: compares the output with those of models trained with, and without, that very record.

Carlini et al. (2022).
"""

from ml_collections import ConfigDict

from jaxdgp.attacks.core.arrays import Array, namespace
from jaxdgp.attacks.core.protocol import Evidence, shared_options
from jaxdgp.attacks.core.references import Answers, compare_all

NEEDS = ("outputs", "references", "online")
ROW_BY_ROW = True
default_config = shared_options()


def score(config: ConfigDict, evidence: Evidence) -> Array | None:
    if not evidence.online:
        return None
    return _log_ratio(evidence.margins, evidence.trained_with, evidence.trained_without)


def lira(margins: Array, reference_margins: Array, reference_member: Array) -> Array:
    """Online LiRA (Carlini et al., 2022): ``log N(m; trained with) - log N(m; trained without)``.

    Each row has its own two means. Variances are pooled over rows, except where a row has 32
    models or more on a side. A row with no model on one side takes that mean from its other side
    and the average gap between sides.

    Args:
      margins: ``[n]`` of the audited model (see `margin`), which must not be among its references.
      reference_margins: ``[models, n]``.
      reference_member: ``[models, n]`` whether each model was trained on each row.
    """
    return _log_ratio(margins, *compare_all(reference_margins, reference_member))


def _log_ratio(margins: Array, inside: Answers, outside: Answers) -> Array:
    near, far = ((margins - side.mean) ** 2 / side.variance for side in (inside, outside))
    return (far - near + namespace(inside.variance).log(outside.variance / inside.variance)) / 2
