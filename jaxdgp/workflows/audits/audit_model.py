"""`jaxdgp.audit_model`: what a model leaks, with reference models trained for the user."""

import dataclasses
import functools
import inspect
import logging
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxdgp.errors import InputError, some, unknown
from jaxdgp.storage import files
from jaxdgp.workflows.audits import user_models
from jaxdgp.workflows.audits.audit import Audit, input_of, run_audit
from jaxdgp.workflows.audits.audit_input import as_flags, in_arrays, refuse_first
from jaxdgp.workflows.audits.checks import check_predictions
from jaxdgp.workflows.audits.covariates import as_covariates
from jaxdgp.workflows.audits.findings import Settings
from jaxdgp.workflows.audits.folder import claim_folder
from jaxdgp.workflows.audits.misreading import find_misreading
from jaxdgp.workflows.audits.reference_store import ReferenceStore
from jaxdgp.workflows.audits.reference_training import draw_halves, train_references, unlike_notes
from jaxdgp.workflows.audits.user_models import Outputs, class_list, count_rows, is_estimator

_LOG = logging.getLogger(__name__)
_MOST_SPARSE_CELLS = 20_000_000
_NO_PROBABILITIES = "The model has no probabilities, so its `decision_function` is taken as logits."
_NO_TABLE = (
    "X is no table, so it cannot show whether the two sides differ by themselves. If they are a "
    'random split, say so with `domain=["all"] * len(y)`.'
)
_NO_FIT = (
    "No references were trained, so the strongest attacks did not run. They need `fit`: a "
    "function that trains a new model."
)


def audit_model(
    model: Any,
    X: Any,
    y: Any,
    member: Any,
    *,
    fit: Callable[[Any, Any], Any] | None = None,
    references: int = 16,
    domain: Any = None,
    group: Any = None,
    attributes: Mapping[str, Any] | None = None,
    seed: int = 0,
    workdir: files.PathLike | None = None,
) -> Audit:
    """Trains reference models, and attacks the model with them. The model is not changed.

    Args:
      model: a fitted scikit-learn estimator or pipeline, which is cloned for the references; or a
        function from inputs to logits, probabilities or classes.
      X: the inputs of members and non-members, as the model takes them. If it is a table, its
        columns are the covariates.
      y: their true classes; for a multi-label model, ``[n, classes]`` of 0 and 1.
      member: whether the model was trained on the row.
      fit: trains a new model on some rows of ``X`` and ``y``, and returns it in a form that
        ``model`` may have. A function has no references without it.
      references: how many to train: an even number, or 0.
      domain: each row's site, device or period, or the name of that column of ``X``. One value for
        all rows states that they are a random split of one population.
      group: each row's patient, or the name of that column of ``X``.
      attributes: name to values that an attacker may try to infer.
      seed: draws the references' halves, and the attack sets.
      workdir: where to write the results and the report, and to keep finished references.

    Returns:
      What `audit` returns.

    Raises:
      InputError: with the cause. One from the model or from ``fit`` is chained to it.
    """
    _check_arguments(model, fit, references)
    settings = Settings().changed({}, seed=seed)
    labels = user_models.as_labels(y, "y")
    columns = {"member": member, "domain": _column(X, domain), "group": _column(X, group)}
    for name, values in {"y": labels, **columns}.items():
        if values is not None and (rows := count_rows(values, name)) != count_rows(X, "X"):
            raise InputError(
                f"X has {count_rows(X, 'X'):,} rows, but {name} has {rows:,}. Each needs one entry "
                "for every member and non-member."
            )
    member = as_flags(user_models.as_labels(member, "member"), "member", in_arrays())
    outputs = _named_outputs(model, X, labels, member)
    arrays = {outputs.kind: outputs.values, "labels": labels, **columns}
    given = input_of(arrays, outputs.classes, attributes, None)
    given = dataclasses.replace(given, covariates=_covariates(X, group), labels_are_names=True)
    predictions, notes = check_predictions(given), given.notes
    if predictions.domains is not None and (predictions.domains == predictions.domains[0]).all():
        settings = settings.changed({}, random_split=True)
    wanted = references > 0 and not predictions.top_class_only
    can_train = fit is not None or is_estimator(model)
    remarks = {
        _NO_PROBABILITIES: is_estimator(model) and outputs.kind == "logits",
        _NO_TABLE: not predictions.covariates and domain is None,
        _NO_FIT: wanted and not can_train,
    }
    notes += [remark for remark, applies in remarks.items() if applies]
    with claim_folder(workdir) as folder:
        trained = None
        if wanted and can_train:
            if find_misreading(predictions):
                _LOG.warning("The model seems to get its own training rows wrong: check X and y.")
            trained = train_references(
                functools.partial(
                    user_models.train_and_score, model, fit, X, y, classes=outputs.classes
                ),
                predictions,
                draw_halves(predictions, references, seed),
                seed,
                ReferenceStore(folder.path, model, X, labels, predictions.logits)
                if folder
                else None,
                own_fit=fit is not None,
            )
            notes += unlike_notes(predictions, trained)
        return run_audit(predictions, trained, settings, notes, _name(model), folder)


def _check_arguments(model: Any, fit: Any, references: Any) -> None:
    if isinstance(model, str | os.PathLike):
        raise InputError(
            f"Give the model itself, not the path {model}. Opening a saved model can run any code, "
            "so load it yourself if you trust it."
        )
    if fit is not None and not callable(fit):
        raise InputError("fit must be a function that trains a new model on X and y.")
    if not isinstance(references, int | np.integer) or references < 0 or references % 2:
        raise InputError(
            f"References come in pairs, so references must be 0, 2, 4, ..., not {references!r}."
        )


def _column(X: Any, values: Any) -> Any:
    if not isinstance(values, str):
        return values
    if values not in (names := list(getattr(X, "columns", ()))):
        raise InputError(f"{unknown('column of X', values, names)} Or give a value for each row.")
    return X[values]


def _named_outputs(model: Any, X: Any, labels: np.ndarray, member: np.ndarray) -> Outputs:
    """The model's outputs, with a column for each class that it or ``y`` has."""
    who = "The model"
    outputs = user_models.outputs_of(model, X, labels, who)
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


def _covariates(X: Any, group: Any) -> dict[str, np.ndarray]:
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


def _name(model: Any) -> str:
    """What the report calls the model."""
    last = model.steps[-1][1] if hasattr(model, "steps") and is_estimator(model) else model
    return "a model" if inspect.isroutine(last) else type(last).__name__
