"""Asks a user's model for its outputs, and trains others like it. Workers import this: no jax."""

import copy
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow

from jaxdgp.errors import InputError, some
from jaxdgp.workflows.audits.audit_input import as_array, as_text
from jaxdgp.workflows.audits.scores import look_like_probabilities

_ROWS_A_BATCH = 1024


class Outputs(NamedTuple):
    """``kind`` is ``logits``, ``probs``, ``predicted``, ``regression`` or ``loss``.

    ``classes`` names the columns. ``head`` is `linear_head`'s, where that is asked for.
    """

    kind: str
    values: np.ndarray
    classes: tuple[str, ...] | None
    head: tuple[Any, np.ndarray] | None = None


class Recipe(NamedTuple):
    """The arguments of `audit_model` that say how a model is trained and scored."""

    model: Any
    X: Any
    y: Any
    fit: Callable[[Any, Any], Any] | None
    loss: Callable[[Any, Any, Any], Any] | None

    @property
    def can_train(self) -> bool:
        return self.fit is not None or hasattr(self.model, "get_params")


def is_estimator(model: Any) -> bool:
    return hasattr(model, "get_params") and hasattr(model, "predict")


def as_labels(values: Any, name: str) -> np.ndarray:
    labels = as_array(values, name)
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    return labels.astype(np.int8) if labels.dtype == bool else labels


def class_list(labels: np.ndarray) -> tuple[str, ...]:
    """The classes among the labels, in scikit-learn's order."""
    return tuple(as_text(np.unique(labels)).tolist())


def count_rows(data: Any, name: str) -> int:
    try:
        if not isinstance(data, str | dict):
            return data.shape[0] if hasattr(data, "shape") else len(data)
    except (TypeError, IndexError):
        pass
    raise InputError(
        f"{name} must be an array, a data frame or a list with one entry a row, not of type "
        f"{type(data).__name__}."
    )


def take(data: Any, rows: np.ndarray) -> Any:
    """Some rows, in the container that the user's code expects."""
    if data is None:
        return None
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    if isinstance(data, pyarrow.Table):
        return data.take(rows)
    if hasattr(data, "tocsr"):
        return data.tocsr()[rows]
    return data[rows] if hasattr(data, "shape") else [data[row] for row in rows.tolist()]


def outputs_of(model: Any, X: Any, recipe: Recipe, who: str) -> Outputs:
    """The most telling outputs that the model gives. ``who`` is its name in a message."""
    if not recipe.loss and not is_estimator(model) and not callable(model):
        raise InputError(
            f"{who} is of type {type(model).__name__}. It must be a fitted scikit-learn estimator, "
            "or a function from inputs to outputs. For any other, give a function as loss=."
        )
    # A step that works in place must not change the user's array.
    X = X.copy() if isinstance(X, np.ndarray) else X
    try:
        kind, found = _ask(model, X, recipe)
    except Exception as error:
        raise InputError(f"{who} failed on X with {type(error).__name__}: {error}") from error
    values = as_array(found, f"{who}'s outputs".replace("The", "the"))
    if len(values) != (rows := count_rows(X, "X")) or values.ndim > 2 or not values.size:
        raise InputError(
            f"{who} gave outputs of the shape {list(values.shape)} for {rows:,} rows. "
            "They must be [rows, classes], or one number a row."
        )
    values = values.reshape(len(values), -1)
    if values.dtype.kind == "U" and values.shape[1] > 1:
        raise InputError(f"{who} gave text. Its scores must be numbers.")
    if kind in ("loss", "regression"):
        return Outputs(kind, values, None)
    labels = as_labels(recipe.y, "y")
    if not is_estimator(model):
        return Outputs(_kind_of(values, labels), values, None)
    if labels.ndim == 2:
        return Outputs(kind, values, None)
    if getattr(model, "classes_", None) is None:
        raise InputError(f"{who} has no `classes_`, and is no regressor. Give a function as loss=.")
    classes = as_text(as_labels(model.classes_, "classes_")).tolist()
    return Outputs(kind, values, tuple(classes))


def _ask(model: Any, X: Any, recipe: Recipe) -> tuple[str, Any]:
    if recipe.loss:
        return "loss", recipe.loss(model, X, recipe.y)
    if getattr(model, "__name__", "") == "decision_function" and hasattr(model, "__self__"):
        return "", _class_scores(model.__self__, X)
    if not is_estimator(model):
        return "", _call(model, X)
    if hasattr(model, "predict_proba"):
        probs = model.predict_proba(X)
        if isinstance(probs, list) and np.ndim(probs[0]) == 2:
            # A multi-label forest gives an array a label, with a column for each value that it saw.
            pairs = zip(probs, model.classes_, strict=True)
            probs = np.stack([each[:, values == 1].sum(1) for each, values in pairs], axis=1)
        return "probs", probs
    if hasattr(model, "decision_function"):
        return "logits", _class_scores(model, X)
    return "regression" if _is_regressor(model) else "predicted", model.predict(X)


def _is_regressor(model: Any) -> bool:
    from sklearn.base import is_regressor

    return hasattr(model, "__sklearn_tags__") and is_regressor(model)


def _class_scores(model: Any, X: Any) -> Any:
    """An SVC may score the pairs of classes. Of three there are three, which look like classes."""
    if getattr(_last_part(model), "decision_function_shape", None) == "ovo":
        model = copy.deepcopy(model)
        _last_part(model).decision_function_shape = "ovr"
    return model.decision_function(X)


def _last_part(model: Any) -> Any:
    """The estimator whose scores a pipeline, a search or another wrapper passes on."""
    if hasattr(model, "steps"):
        return _last_part(model.steps[-1][1])
    for name in ("best_estimator_", "final_estimator_", "estimator_", "estimator"):
        if (inner := getattr(model, "__dict__", {}).get(name)) is not None:
            return _last_part(inner)
    return model


def _call(model: Any, X: Any) -> Any:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        return model(X)
    X = torch.stack(X) if isinstance(X, list) and torch.is_tensor(X[0]) else X
    X = X if torch.is_tensor(X) else torch.tensor(np.asarray(X))
    weight = next(model.parameters(), X)
    dtype = weight.dtype if X.is_floating_point() else X.dtype
    # In training mode, a forward pass would move batch norm's statistics.
    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        with torch.no_grad():
            batches = X.split(_ROWS_A_BATCH)
            return torch.cat([model(batch.to(weight.device, dtype)).cpu() for batch in batches])
    finally:
        for module, training in modes.items():
            module.training = training


def _kind_of(values: np.ndarray, labels: np.ndarray) -> str:
    independent = labels.ndim == 2 or values.shape[1] == 1
    whole = values.dtype.kind != "f" or (values == values.round()).all()
    measured = values.shape[1] == 1 and labels.dtype.kind != "U" and len(np.unique(labels)) > 2
    # Whole numbers may be classes, and numbers from 0 to 1 the probabilities of one.
    if measured and ((labels % 1).any() or not (whole or look_like_probabilities(values, True))):
        return "regression"
    if independent and whole:
        return "predicted"
    return "probs" if look_like_probabilities(values, independent) else "logits"


def with_classes(outputs: Outputs, candidates: list[tuple[str, ...]], who: str) -> Outputs:
    """Names a function's columns by the first list of classes that has as many."""
    width = max(outputs.values.shape[1], 2)
    for classes in candidates if outputs.classes is None else [outputs.classes]:
        if len(classes) == width:
            return outputs._replace(classes=classes)
    classes = outputs.classes or candidates[0]
    raise InputError(
        f"{who} scores {width} classes, but there are {len(classes)}: {some(classes, 12)}. It must "
        "give one column for each, in sorted order."
    )


def widened(outputs: Outputs, classes: tuple[str, ...], who: str) -> Outputs:
    """With a column for each of ``classes``. One that the model never saw gets its lowest score."""
    kind, values, own, _ = outputs
    if own is None or own == classes:
        return outputs
    if strange := [name for name in own if name not in classes]:
        raise InputError(f"{who} has classes that y does not: {some(strange)}.")
    if values.shape[1] < len(own):
        values = np.hstack([1 - values if kind == "probs" else np.zeros_like(values), values])
    full = np.full(
        (len(values), len(classes)), 0 if kind == "probs" else np.nanmin(values) - 1.0, float
    )
    full[:, [classes.index(name) for name in own]] = values
    return Outputs(kind, full, classes)


def refuse_frozen(model: Any) -> None:
    """A part that cloning leaves as it is would bring the audited training into every reference."""
    from sklearn.base import clone

    for part in (model, *model.get_params().values()):
        if hasattr(type(part), "__sklearn_clone__") and clone(part) is part:
            raise InputError(
                f"The model has a {type(part).__name__}, which a clone keeps as it was trained. "
                "Give a function as fit= that trains a new model, with every part that saw the "
                "members trained anew."
            )


def trains_with_jax(model: Any) -> bool:
    """Whether an estimator is a `jaxdgp.Classifier`, or holds one."""
    parts = model, *model.get_params().values()
    return any(type(part).__module__.startswith("jaxdgp.") for part in parts)


def _seeds(model: Any, seed: int) -> dict[str, Any]:
    """The settings that give a clone a seed of its own."""
    found: dict[str, Any] = {}
    for key, value in model.get_params().items():
        name = key.split("__")[-1]
        if name in ("random_state", "random_seed", "seed"):
            found[key] = seed
        elif name == "overrides" and key.removesuffix(name) + "method" in model.get_params():
            # A `jaxdgp.Classifier`.
            found[key] = {**(value or {}), "seed": seed}
    return found


def refit(model: Any, X: Any, y: Any, rows: np.ndarray, seed: int) -> Any:
    """A clone, trained on these rows."""
    from sklearn.base import clone

    def fitted(inputs: np.ndarray, answers: np.ndarray) -> Any:
        fresh = clone(model)
        fresh.set_params(**_seeds(fresh, seed)).fit(take(X, inputs), take(y, answers))
        return fresh

    try:
        return fitted(rows, rows)
    except ValueError:
        if not hasattr(model, "classes_"):
            raise
        labels = as_labels(y, "y")
        classes, first = np.unique(labels, return_index=True)
        lacking = first[~np.isin(classes, labels[rows])]
        if labels.ndim == 2 or not len(lacking):
            raise
        # XGBoost wants every class. Each gets one row with borrowed inputs, so that the reference
        # still sees no record of the other half.
        return fitted(np.append(rows, np.resize(rows, len(lacking))), np.append(rows, lacking))


def train(recipe: Recipe, trained: np.ndarray, seed: int, who: str) -> Any:
    """A new model, of the rows that ``trained`` marks."""
    (model, X, y, fit, loss), rows = recipe, np.flatnonzero(trained)
    try:
        fresh = fit(take(X, rows), take(y, rows)) if fit else refit(model, X, y, rows, seed)
    except Exception as error:
        labels = as_labels(y, "y") if hasattr(model, "classes_") else np.zeros(len(trained))
        lacking = class_list(np.setdiff1d(labels, labels[rows]))
        raise InputError(
            f"{who} could not be trained: fit raised {type(error).__name__}: {error}"
            + (f"\nIts {len(rows):,} rows have none of class {some(lacking)}." if lacking else "")
            + ("" if fit else "\nIf the model needs more than fit(X, y), give a function as fit=.")
        ) from error
    if fresh is None or not (loss or is_estimator(fresh) or callable(fresh)):
        raise InputError(
            f"fit returned a value of type {type(fresh).__name__}. It must return the new model, "
            "in a form that the audited one may have."
        )
    if fit and getattr(fresh, "__self__", fresh) is getattr(model, "__self__", model):
        raise InputError(
            "fit returned the audited model itself. It must train a new one each time."
        )
    return fresh


def outputs_like(
    like: Outputs, model: Any, X: Any, recipe: Recipe, trained: np.ndarray, who: str
) -> Outputs:
    """Those of a model that was ``trained`` on some rows, in the form of the audited model's."""
    outputs = outputs_of(model, X, recipe, who)
    if like.kind not in ("logits", "probs"):
        return outputs._replace(kind=like.kind)
    if outputs.kind not in ("logits", "probs"):
        raise InputError(
            f"{who} gives classes or whole numbers. It must give scores, as the model does."
        )
    if like.classes is None:
        return outputs
    seen = class_list(as_labels(recipe.y, "y")[trained])
    return widened(with_classes(outputs, [like.classes, seen], who), like.classes, who)


def linear_head(model: Any, X: Any) -> tuple[Any, np.ndarray] | None:
    """Of a linear model, perhaps in a pipeline or a search: its features, and their weights."""
    if hasattr(model, "linear_head"):
        return model.linear_head(X)
    if hasattr(model, "best_estimator_"):
        return linear_head(model.best_estimator_, X)
    if hasattr(model, "steps"):
        for _, step in model.steps[:-1]:
            X = step.transform(copy.copy(X)) if hasattr(step, "transform") else X
        return linear_head(model.steps[-1][1], X)
    if (weights := getattr(model, "coef_", None)) is None:
        return None
    return X, np.atleast_2d(weights.toarray() if hasattr(weights, "toarray") else weights).T


def train_and_score(
    recipe: Recipe, like: Outputs, with_head: bool, trained: np.ndarray, seed: int, who: str
) -> Outputs:
    model = train(recipe, trained, seed, who)
    outputs = outputs_like(like, model, recipe.X, recipe, trained, who)
    return outputs._replace(head=linear_head(model, recipe.X) if with_head else None)
