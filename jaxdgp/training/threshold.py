"""The probability from which a model names the second of two classes, where that is not a half."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from jaxdgp.training.predictor import predict
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.types import VAL

# In log-odds. A fixed grid, so that no threshold is one record's own score.
_CUTS = np.arange(-240, 241) / 20


def threshold_for(setup: RunSetup, variables: Any, declared: Mapping[str, Any]) -> float | None:
    """None leaves the model to name the likelier class.

    For a rare outcome it makes the sum of sensitivity and specificity largest on validation rows.
    With calibrated probabilities that is the outcome's frequency, which serves where there are no
    such rows, or where epsilon would not cover them.
    """
    train = setup.config.train
    if train.threshold is not None or setup.spec.num_classes != 2:
        return train.threshold
    if (share := declared.get("share")) is not None:
        return share if min(share, 1 - share) < (train.rare_below or 0) else None
    if not setup.is_rare or "privacy/epsilon" in declared["metrics"]:
        return None
    rows = setup.dataset.source_rows(VAL)
    labels = setup.dataset.labels[rows]
    if len(set(labels)) < 2:
        return float((setup.sources.labels.sum() + 1) / (len(setup.rows) + 2))
    odds = np.diff(predict(setup, variables, rows))[:, 0]
    no, yes = (np.sort(odds[labels == label]) for label in (0, 1))
    gain = no.searchsorted(_CUTS) / len(no) - yes.searchsorted(_CUTS) / len(yes)
    # Of equals, the middle one. For a model that tells nothing, that is a half.
    best = _CUTS[gain == gain.max()]
    return float(special.expit(best[len(best) // 2]))
