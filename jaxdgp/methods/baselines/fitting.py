"""The one phase of a baseline: an estimator that sees each training row once."""

import importlib
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from threadpoolctl import threadpool_limits

from jaxdgp.errors import InputError
from jaxdgp.methods.baselines.parameters import Params, always
from jaxdgp.methods.phases.phase import Initial, Phase, Start
from jaxdgp.types import DataSpec

# Boosting's threads wait for each other at every split. On a small table, beside other work, that
# makes a fit ten times as slow.
_CELLS_WORTH_THREADS = 1_000_000
# A `model` section. No config can hold `fitted`, so only a method can ask for this model.
TREES = {"name": "trees", "fitted": True}


def require_features(config: ConfigDict, spec: DataSpec) -> None:
    """Refuses images, whose pixels would make a needlessly weak baseline."""
    if spec.image is not None:
        raise InputError(
            f"{config.name} takes a table or a frozen backbone's features, and these are images. "
            "Set model.pretrained and model.freeze=backbone, as --config=custom_frozen does."
        )


def estimator_phase(
    path: str,
    options: Mapping[str, Any],
    convert: Callable[[Any, int], Params],
    spec: DataSpec,
    reads_inputs: bool = True,
) -> Phase:
    """Fits a scikit-learn classifier to the rows of all sources together.

    Args:
      path: its class, such as ``ensemble.RandomForestClassifier``. Only a fit imports it.
      options: its arguments, but for ``random_state``, which follows the run's seed.
      convert: from the fitted classifier and the number of classes to the model's parameters.
      spec: the data's.
      reads_inputs: whether the classifier looks at more than the labels.
    """
    module, name = path.split(".")

    def fit(start: Start) -> Initial:
        from sklearn import __version__
        from sklearn.exceptions import ConvergenceWarning

        labels = start.sources.labels
        # A reference model's half of the rows can lack a rare class.
        if (labels == labels[0]).all():
            return Initial(model_params=always(labels[0], start.model_params))
        seed = int(jax.random.key_data(start.key)[-1])
        make = getattr(importlib.import_module(f"sklearn.{module}"), name)
        estimator = make(**options, random_state=seed)
        inputs = start.inputs() if reads_inputs else np.zeros((len(labels), 1))
        threads = threadpool_limits(1 if inputs.size < _CELLS_WORTH_THREADS else None, "openmp")
        with threads, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            estimator.fit(inputs, labels)
        notes = [
            f"The model is the {name} of scikit-learn {__version__}, fitted to each training row "
            "once. The `train` and `optim` keys play no part, and of `model` only a frozen "
            "backbone does."
        ]
        if any(each.category is ConvergenceWarning for each in caught):
            notes.append("The fit did not converge. Raise method.max_iter, or lower method.C.")
        return Initial(model_params=convert(estimator, spec.num_classes), notes=tuple(notes))

    return Phase(fit=fit)
