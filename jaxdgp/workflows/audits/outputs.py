"""Brings a model's outputs and the labels together, whichever form the outputs have."""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxdgp.errors import InputError, some
from jaxdgp.workflows.audits.audit_input import (
    AuditInput,
    as_flags,
    as_text,
    refuse_first,
    require_size,
)
from jaxdgp.workflows.audits.labels import (
    class_indices,
    class_names,
    classes_among,
    label_sets,
    likelier_reading,
)
from jaxdgp.workflows.audits.scores import from_true_class, sums_to_one, to_logits


class Labelled(NamedTuple):
    logits: np.ndarray
    labels: np.ndarray
    class_names: tuple[str, ...]


def labelled_outputs(
    given: AuditInput, kind: str, outputs: np.ndarray, labels: np.ndarray, member: np.ndarray
) -> Labelled:
    """``outputs`` is ``[n, columns]`` of a ``kind`` in `OUTPUTS`."""
    if labels.ndim == 2:
        return _several_labels(given, kind, outputs, label_sets(given, labels))
    if kind in ("logits", "probs"):
        return _scores(given, kind, outputs, labels, member)
    if outputs.shape[1] > 1:
        raise InputError(f"'{kind}' needs one entry for each row, not {outputs.shape[1]}.")
    column = outputs[:, 0]
    refuse_first(
        as_text(labels) == "", labels, "labels", given.locate, "Every row needs its class."
    )
    if given.classes is None:
        names = classes_among(labels)
        if kind == "predicted":
            names = _with_predicted(given, names, labels, column)
        names = names if len(names) > 1 else (*names, f"not {some(names)}")
        given = dataclasses.replace(given, classes=names, labels_are_names=True)
    names = class_names(given, len(given.classes or ()))
    require_size(f"'{kind}'", len(labels) * len(names))
    labels = class_indices(given, labels, names)
    if kind == "true_class_probs":
        logits = from_true_class(outputs, labels, len(names), given.locate, given.notes)
    else:
        logits = _one_hot(class_indices(given, column, names, kind), len(names))
    return Labelled(logits, labels, names)


def _scores(
    given: AuditInput, kind: str, scores: np.ndarray, labels: np.ndarray, member: np.ndarray
) -> Labelled:
    if scores.shape[1] == 1 and len(found := classes_among(labels)) > 2:
        raise InputError(
            f"A single score is that of the positive class of two, but the labels are of "
            f"{len(found)} classes: {some(found)}. If the score at {given.locate(0, kind, None)} "
            "is the probability of the row's true class, name it `true_class_prob`. If not, give "
            "a score for each class."
        )
    names = class_names(given, max(scores.shape[1], 2))
    logits = to_logits(scores, kind, False, given.locate, given.notes)
    return Labelled(logits, likelier_reading(given, labels, names, logits.argmax(1), member), names)


def _several_labels(given: AuditInput, kind: str, out: np.ndarray, labels: np.ndarray) -> Labelled:
    names = class_names(given, out.shape[1])
    if kind == "predicted":
        says = as_flags(out, kind, given.locate)
        return Labelled(np.where(says, 1, -1).astype(np.float32), labels, names)
    exclusive = kind == "logits" or (
        kind == "probs" and out.dtype.kind != "U" and sums_to_one(out).all()
    )
    if exclusive and labels.dtype == bool and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)
        given.notes.append("Each row has exactly one label, so the labels are read as one-hot.")
    logits = to_logits(out, kind, labels.ndim == 2, given.locate, given.notes)
    if kind == "true_class_probs":
        logits = np.where(labels > 0, logits, -logits)
    return Labelled(logits, labels, names)


def _with_predicted(
    given: AuditInput, names: tuple[str, ...], labels: np.ndarray, predicted: np.ndarray
) -> tuple[str, ...]:
    """A model may name a class that no row has, but that cannot be most of what it says."""
    everything = classes_among(labels, predicted)
    strange = np.isin(as_text(predicted), everything[len(names) :])
    if strange.mean() > 0.5:
        why = (
            f"A predicted class is spelt as the labels are ({some(names)}). If these are "
            "probabilities, name them `prob`. For a regression, name the true values `target`."
        )
        refuse_first(strange, predicted, "predicted", given.locate, why)
    if strange.any():
        given.notes.append(
            f"{strange.sum():,} predictions are of a class that no label has, and count as wrong: "
            f"{some(everything[len(names) :])}."
        )
    return everything


def _one_hot(indices: np.ndarray, count: int) -> np.ndarray:
    return (indices[:, None] == np.arange(count)).astype(np.float32)
