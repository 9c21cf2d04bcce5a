"""The estimator: scikit-learn's conventions around `fit`, and a trained model."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from jaxdgp.config.run import get_config, resolve
from jaxdgp.data.splits import link, split_rows
from jaxdgp.data.tabular.columns import NO_GROUP
from jaxdgp.errors import InputError
from jaxdgp.training.fit import fit_all
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.runtime.cache import enable_compilation_cache
from jaxdgp.types import TRAIN, VAL, Dataset
from jaxdgp.workflows.estimator.data import DATA_KEYS, make_dataset, named_columns
from jaxdgp.workflows.runs.model import Prediction, interface_of, make_model
from jaxdgp.workflows.runs.notes import setting_notes

_OF_FOLDERS = ("attacks.", "checkpoint.", "report.")


class Classifier(ClassifierMixin, BaseEstimator):
    """A domain-generalisation method as a scikit-learn classifier. It writes no folder.

    Args:
      method: a name from `jaxdgp list`, or ``path/file.py``.
      overrides: dotted keys of the config ``custom``, such as ``{"train.epochs": 50}``.

    Attributes:
      classes_: in the order of the probabilities.
      domains_: the names of the domains that it was trained on.
      metrics_: what the method declares, such as ``privacy/epsilon``.
      notes_: sentences on how the columns were read, and on the training.
    """

    # With metadata routing, `groups` is the splitter's unless the user asks otherwise.
    __metadata_request__fit = {"domains": True, "groups": False}  # noqa: RUF012

    def __init__(self, method: str = "erm", overrides: Mapping[str, Any] | None = None) -> None:
        self.method, self.overrides = method, overrides

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any, domains: Any = None, groups: Any = None) -> "Classifier":
        """Trains on all rows, less any that the method needs to choose its weights on.

        Args:
          X: a DataFrame or an array ``[n, columns]``, which may hold text and blanks; or images
            ``[n, height, width, channels]``.
          y: each row's class.
          domains: each row's site, or the name of that column of ``X``. By default the column
            that ``data.domain`` names, or else one domain.
          groups: each row's patient or object, or the name of that column; by default
            ``data.group``. A group is validated whole, and is the unit of privacy.
        """
        config, given = self._config(), self.overrides or {}
        X = _checked(X)
        validate_data(self, X, y, skip_check_array=True)
        y = column_or_1d(y, warn=True)
        check_consistent_length(X, y)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError(f"y has one class, '{classes[0]}'. It takes two or more.")
        group = None if config.data.group == NO_GROUP else config.data.group
        roles = {
            "domains": given.get("data.domain") if domains is None else domains,
            "groups": group if groups is None else groups,
        }
        dataset = make_dataset(X, labels, tuple(map(str, classes)), config.data, **roles)
        enable_compilation_cache()
        setup = RunSetup(config, _with_validation(dataset, config.data))
        if all(phase.fit or phase.select == "last" for phase in setup.phases):
            setup = RunSetup(config, dataset)
        (run,) = fit_all([setup], "Training")
        # Plain values, so that a fitted estimator can be pickled.
        self._kept = interface_of(run.setup), config.model.to_dict(), run.kept_variables
        self._columns = list(named_columns(X)) if "columns" in dataset.encoding else None
        self.classes_, self.domains_ = classes, dataset.sources
        self.metrics_ = dict(run.declared["metrics"])
        self.notes_ = [*dataset.notes, *run.declared["notes"], *setting_notes(setup)]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        logits = self._predict(X).logits
        return self.classes_[logits.argmax(1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """``[n, classes]``. A DataFrame's columns are found by name; it needs no domain."""
        return self._predict(X).probabilities

    def linear_head(self, X: Any) -> tuple[np.ndarray, np.ndarray] | None:
        """If the model has no other layer, its last one's inputs and weights, for an audit."""
        given, model = self._inputs(X), make_model(*self._kept)
        if set(params := model.variables.get("params", ())) != {"head"}:
            return None
        return model.features(given), np.asarray(params["head"]["kernel"])

    def _predict(self, X: Any) -> Prediction:
        given = self._inputs(X)
        return make_model(*self._kept).predict(given)

    def _inputs(self, X: Any) -> Any:
        check_is_fitted(self, "classes_")
        X = _checked(X)
        if self._columns is not None and hasattr(X, "columns"):
            return named_columns(X)
        if self._kept[0].spec.image is None:
            validate_data(self, X, reset=False, skip_check_array=True)
        return X if self._columns is None else dict(zip(self._columns, X.T, strict=True))

    def _config(self) -> ConfigDict:
        if not isinstance(self.overrides, Mapping | None):
            raise InputError('overrides must be a dict of keys, such as {"train.epochs": 50}.')
        config = resolve(get_config(f"custom:{self.method}", self.overrides))
        for key in self.overrides or ():
            if key.startswith(_OF_FOLDERS) or (key.startswith("data.") and key not in DATA_KEYS):
                raise InputError(
                    f"{key} has no effect on a Classifier, which only trains on what `fit` is "
                    "given. Leave it out, or use jaxdgp.train."
                )
        return config


def _checked(X: Any) -> Any:
    """A DataFrame as it is, and anything else as a dense array."""
    if hasattr(X, "columns"):
        return X
    array = check_array(X, dtype=None, ensure_all_finite=False, allow_nd=True, input_name="X")
    # NumPy would turn the numbers of a list that also holds text into text, and NaN into "nan".
    return np.array(X, object) if array.dtype.kind in "US" else array


def _with_validation(dataset: Dataset, config: ConfigDict) -> Dataset:
    units = link(len(dataset.labels), [dataset.objects])
    drawn = split_rows(dataset.domains, dataset.labels, units, config.seed, config.val_fraction, 0)
    return dataclasses.replace(dataset, splits=np.where(drawn == TRAIN, TRAIN, VAL))
