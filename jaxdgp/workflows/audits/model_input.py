"""Reads the arguments of `audit_model`, and a model's outputs, as an audit's input."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jaxdgp.attacks.core.rows import margins
from jaxdgp.errors import InputError, some, unknown
from jaxdgp.types import Predictions
from jaxdgp.workflows.audits import user_models
from jaxdgp.workflows.audits.audit_input import as_text, in_arrays, refuse_first
from jaxdgp.workflows.audits.covariates import as_covariates
from jaxdgp.workflows.audits.losses import Losses
from jaxdgp.workflows.audits.reference_training import checked_outputs
from jaxdgp.workflows.audits.user_models import Outputs, Recipe, class_list

_MOST_SPARSE_CELLS = 20_000_000


def column_of(X: Any, values: Any) -> Any:
    if not isinstance(values, str):
        return values
    if values not in (names := list(getattr(X, "columns", ()))):
        raise InputError(f"{unknown('column of X', values, names)} Or give a value for each row.")
    return X[values]


def attributes_of(X: Any, attributes: Any) -> Mapping[str, Any] | None:
    if not isinstance(attributes, str | list | tuple):
        return attributes
    names = [attributes] if isinstance(attributes, str) else attributes
    return {name: column_of(X, str(name)) for name in names}


def covariates_of(X: Any, group: Any) -> dict[str, np.ndarray]:
    """The columns of a table. Images, texts and a large sparse matrix have none."""
    if hasattr(X, "toarray"):
        return as_covariates(X.toarray(), "X") if np.prod(X.shape) <= _MOST_SPARSE_CELLS else {}
    if hasattr(X, "shape") and len(X.shape) != 2:
        return {}
    try:
        columns = as_covariates(X, "X") if hasattr(X, "shape") or _is_row(X[0]) else {}
    except InputError:
        # The model may take what no table holds, such as sequences of different lengths.
        return {}
    return {
        name: each
        for name, each in columns.items()
        if not (isinstance(group, str) and name == group)
    }


def _is_row(first: Any) -> bool:
    if isinstance(first, list | tuple):
        return all(map(np.isscalar, first))
    return len(getattr(first, "shape", ())) == 1


def read_outputs(model: Any, recipe: Recipe, member: np.ndarray) -> tuple[Outputs, dict[str, Any]]:
    """The model's outputs, and the arrays of an audit that they and ``y`` make."""
    outputs = user_models.outputs_of(model, recipe.X, recipe, "The model")
    if outputs.kind == "loss":
        return outputs, {"loss": outputs.values}
    labels = user_models.as_labels(recipe.y, "y")
    if outputs.kind == "regression":
        return outputs, {"predicted": outputs.values, "target": labels}
    outputs = _named(outputs, labels, member)
    return outputs, {outputs.kind: outputs.values, "labels": labels}


def _named(outputs: Outputs, labels: np.ndarray, member: np.ndarray) -> Outputs:
    """With a column for each class that the model or ``y`` has."""
    who = "The model"
    if outputs.kind == "predicted":
        return Outputs("predicted", user_models.as_labels(outputs.values, "predicted"), None)
    if labels.ndim != 1 or member.ndim != 1:
        return outputs
    blank = labels == "" if labels.dtype.kind == "U" else ~np.isfinite(labels)
    refuse_first(blank, labels, "y", in_arrays(), "Every row needs its class.")
    present, seen = class_list(labels), class_list(labels[member])
    positions = tuple(map(str, range(max(outputs.values.shape[1], 2))))
    candidates = [positions] if set(present) <= set(positions) else [present, seen]
    outputs = user_models.with_classes(outputs, candidates, who)
    own = outputs.classes or ()
    if strange := [name for name in seen if name not in own]:
        raise InputError(
            f"Members have the class {some(strange)} in y, but the model knows only "
            f"{some(own, 12)}. Give y as the model was trained on it."
        )
    return user_models.widened(outputs, (*own, *(n for n in present if n not in own)), who)


def label_fits(
    model: Any, recipe: Recipe, like: Outputs, predictions: Predictions, tables: Iterable[Any]
) -> np.ndarray:
    """``[tables, n]``: how well the model fits each row's own answer. Higher is better."""
    who, labels = "The model", predictions.labels
    found = [
        user_models.outputs_like(like, model, table, recipe, predictions.member, who).values
        for table in tables
    ]
    if predictions.top_class_only:
        truth = as_text(user_models.as_labels(recipe.y, "y")).reshape(len(labels), -1)
        said = (as_text(1 * each if each.dtype == bool else each) for each in found)
        return np.stack([(each == truth).sum(1) for each in said])
    # All at once, so that a probability of 0 counts as the same in each.
    outputs = checked_outputs(like._replace(values=np.concatenate(found)), predictions, who)
    if isinstance(predictions, Losses):
        return -predictions.losses(outputs.reshape(len(found), -1))
    return np.stack([margins(each, labels) for each in np.split(outputs, len(found))])
