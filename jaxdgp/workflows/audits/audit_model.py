"""`jaxdgp.audit_model`: what a model leaks, with reference models trained for the user."""

import dataclasses
import functools
import inspect
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxdgp.errors import InputError
from jaxdgp.evaluation.columns import encode
from jaxdgp.evaluation.panels import FEWEST_MODELS
from jaxdgp.models.nn import ops
from jaxdgp.seeding import generator
from jaxdgp.storage import files
from jaxdgp.storage.swap import LockedFolder
from jaxdgp.types import Predictions, References
from jaxdgp.workflows.audits import user_models
from jaxdgp.workflows.audits.audit import Audit, input_of, run_audit
from jaxdgp.workflows.audits.audit_input import as_flags, in_arrays
from jaxdgp.workflows.audits.checks import check_predictions
from jaxdgp.workflows.audits.contents import look_inside
from jaxdgp.workflows.audits.findings import Settings
from jaxdgp.workflows.audits.folder import claim_folder
from jaxdgp.workflows.audits.inspection import Inspection
from jaxdgp.workflows.audits.losses import own_outputs
from jaxdgp.workflows.audits.misreading import find_misreading
from jaxdgp.workflows.audits.model_input import (
    attributes_of,
    column_of,
    covariates_of,
    label_fits,
    read_outputs,
)
from jaxdgp.workflows.audits.queries import guess
from jaxdgp.workflows.audits.reference_checks import unlike_notes
from jaxdgp.workflows.audits.reference_store import ReferenceStore
from jaxdgp.workflows.audits.reference_training import (
    MOST_FEATURES,
    draw_halves,
    head_of,
    train_references,
)
from jaxdgp.workflows.audits.user_models import Outputs, Recipe, count_rows, is_estimator

_LOG = logging.getLogger(__name__)
_NO_PROBABILITIES = "The model has no probabilities, so its `decision_function` is taken as logits."
_NO_TABLE = (
    "X is no table, so it cannot show whether the two sides differ by themselves. If they are a "
    'random split, say so with `domain=["all"] * len(y)`.'
)
_WEIGHTS_NEED = (
    f"That attack needs a linear classifier of at most {MOST_FEATURES:,} features, and "
    f"{FEWEST_MODELS} references or more."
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
    loss: Callable[[Any, Any, Any], Any] | None = None,
    references: int = 16,
    domain: Any = None,
    group: Any = None,
    attributes: Mapping[str, Any] | Sequence[str] | None = None,
    attacks: Mapping[str, Any] | None = None,
    seed: int = 0,
    workdir: files.PathLike | None = None,
) -> Audit:
    """Looks inside the model, trains references, and attacks it. The model is not changed.

    Args:
      model: a fitted scikit-learn estimator or pipeline, which is cloned for the references; or a
        function from inputs to logits, probabilities, classes or predicted numbers.
      X: the inputs of members and non-members, as the model takes them. If it is a table, its
        columns are the covariates.
      y: their true classes or numbers; for a multi-label model, ``[n, classes]`` of 0 and 1.
      member: whether the model was trained on the row. If it was trained on all (``True`` says
        so), the attacks go to a stand-in that is trained in the same way on half of them.
      fit: trains a new model on some rows of ``X`` and ``y``, and returns it in a form that
        ``model`` may have. A function has no references without it.
      loss: ``loss(model, X, y)`` gives each row's loss. With it, ``model`` and ``y`` may be
        anything.
      references: how many to train: an even number, or 0.
      domain: each row's site, device or period, or the name of that column of ``X``. One value for
        all rows states that they are a random split of one population.
      group: each row's patient, or the name of that column of ``X``.
      attributes: what an attacker may try to infer: names of columns of ``X``, or name to values.
      attacks: changes to the ``attacks`` settings. ``{"weights": False}`` spares a linear
        classifier the attack on its weights.
      seed: draws the references' halves, and the attack sets.
      workdir: where to write the results and the report, and to keep finished references.

    Returns:
      What `audit` returns.

    Raises:
      InputError: with the cause. One from the model or from ``fit`` is chained to it.
    """
    recipe = Recipe(model, X, y, fit, loss)
    _check_arguments(recipe, references)
    settings = Settings().changed(
        {f"attacks.{key}": value for key, value in (attacks or {}).items()},
        of_model=True,
        seed=seed,
    )
    columns = {"domain": column_of(X, domain), "group": column_of(X, group)}
    sensitive = attributes_of(X, attributes)
    member = np.ones(count_rows(X, "X"), bool) if member is True else member
    for name, values in {"y": y, "member": member, **columns}.items():
        if values is not None and (rows := count_rows(values, name)) != count_rows(X, "X"):
            raise InputError(
                f"X has {count_rows(X, 'X'):,} rows, but {name} has {rows:,}. Each needs one entry "
                "for every member and non-member."
            )
    member = as_flags(user_models.as_labels(member, "member"), "member", in_arrays())
    covariates = covariates_of(X, group)

    def read(model: Any, member: np.ndarray) -> tuple[Outputs, Predictions, list[str]]:
        outputs, arrays = read_outputs(model, recipe, member)
        given = input_of(arrays | columns | {"member": member}, outputs.classes, sensitive, None)
        given = dataclasses.replace(given, covariates=covariates, labels_are_names=True)
        return outputs, check_predictions(given), given.notes

    stand_in = bool(member.all()) and recipe.can_train
    if fit is None and recipe.can_train and (references or stand_in):
        user_models.refuse_frozen(model)
    trained = _a_half(columns["group"], len(member), seed) if stand_in else member
    outputs, predictions, notes = read(model, trained)
    with claim_folder(workdir) as folder:
        attacked = model
        if stand_in:
            attacked = user_models.train(recipe, trained, int(seed) % 2**31, "The stand-in")
            outputs, predictions, notes = read(attacked, trained)
        domains = predictions.domains
        if stand_in or (domains is not None and (domains == domains[0]).all()):
            settings = settings.changed({}, random_split=True)
        wanted = references > 0 and not predictions.top_class_only
        remarks = {
            _NO_PROBABILITIES: is_estimator(model) and outputs.kind == "logits",
            _NO_TABLE: not covariates and domain is None and not stand_in,
            _NO_FIT: wanted and not recipe.can_train,
        }
        notes += [remark for remark, applies in remarks.items() if applies]
        like = outputs._replace(values=np.empty(0))
        fits = functools.partial(label_fits, attacked, recipe, like, predictions)
        table = list(covariates_of(X, None).values()) if predictions.attributes else []
        guesses = {k: guess(values, X, table, fits) for k, values in predictions.attributes.items()}
        inspection = Inspection(look_inside(model, X, member), guesses, stand_in)
        if others := np.count_nonzero(inspection.contents.stored & ~member):
            notes.append(f"{others:,} of the records inside the model are marked as non-members.")
        halves = np.zeros((0, len(member)), bool)
        if wanted and recipe.can_train:
            halves = draw_halves(predictions, references, seed)
        if settings.attacks.weights is not False:
            predictions = _with_weights(attacked, X, predictions, halves, settings, notes)
        theirs = None
        if len(halves):
            theirs = _references(recipe, like, predictions, halves, seed, folder)
            notes += unlike_notes(predictions, theirs)
            if predictions.signals and not theirs.signals:
                notes.append("The weights were not attacked: `fit` gives no linear estimator.")
        return run_audit(
            predictions, theirs, settings, notes, _name(model), folder, False, inspection
        )


def _with_weights(
    model: Any,
    X: Any,
    predictions: Predictions,
    halves: np.ndarray,
    settings: Settings,
    notes: list[str],
) -> Predictions:
    """Adds what a linear classifier's weights tell, where there are references to learn from."""
    head, signals = None, {}
    if len(halves) >= FEWEST_MODELS and predictions.labels.ndim == 1 and not predictions.loss_only:
        head = user_models.linear_head(model, X)
        signals = head_of(head, predictions.logits, predictions, halves)
    if not signals and settings.attacks.weights:
        raise InputError(f"The weights cannot be attacked. {_WEIGHTS_NEED}")
    if head and not signals:
        notes.append(f"The weights were not attacked. {_WEIGHTS_NEED}")
    return dataclasses.replace(predictions, signals=signals)


def _references(
    recipe: Recipe,
    like: Outputs,
    predictions: Predictions,
    halves: np.ndarray,
    seed: int,
    folder: LockedFolder | None,
) -> References:
    if find_misreading(predictions):
        _LOG.warning("The model seems to get its own training rows wrong: check X and y.")
    store = None
    if folder:
        y = recipe.y if recipe.loss else user_models.as_labels(recipe.y, "y")
        store = ReferenceStore(folder.path, recipe.model, recipe.X, y, own_outputs(predictions))
    trainer = functools.partial(
        user_models.train_and_score, recipe, like, bool(predictions.signals)
    )
    own_fit = recipe.fit is not None
    # Each worker process would claim most of an accelerator's memory for itself.
    in_turn = own_fit or (user_models.trains_with_jax(recipe.model) and ops.path() != "cpu")
    return train_references(trainer, predictions, halves, seed, store, own_fit, in_turn)


def _a_half(group: Any, rows: int, seed: int) -> np.ndarray:
    """Marks a random half of the patients."""
    units = np.arange(rows) if group is None else encode(user_models.as_labels(group, "group"))[0]
    if not units.any():
        raise InputError("The rows are all of one group, so no model can train on half of them.")
    return (generator(seed, "stand-in").permutation(units.max() + 1) % 2 == 0)[units]


def _check_arguments(recipe: Recipe, references: Any) -> None:
    model, _, y, fit, loss = recipe
    if isinstance(model, str | os.PathLike):
        raise InputError(
            f"Give the model itself, not the path {model}. Opening a saved model can run any code, "
            "so load it yourself if you trust it."
        )
    if fit is not None and not callable(fit):
        raise InputError("fit must be a function that trains a new model on X and y.")
    if loss is not None and not callable(loss):
        raise InputError(
            "loss must be a function of a model, X and y. Losses themselves go to jaxdgp.audit."
        )
    if y is None and loss is None:
        raise InputError("y may be None only beside a function that gives the loss, as loss=.")
    if not isinstance(references, int | np.integer) or references < 0 or references % 2:
        raise InputError(
            f"References come in pairs, so references must be 0, 2, 4, ..., not {references!r}."
        )


def _name(model: Any) -> str:
    """What the report calls the model."""
    last = model.steps[-1][1] if hasattr(model, "steps") and is_estimator(model) else model
    return "a model" if inspect.isroutine(last) else type(last).__name__
