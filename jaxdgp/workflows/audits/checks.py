"""From what a user gave to `Predictions`, or to one error that names the row and column."""

import dataclasses
import itertools
from typing import Any

import numpy as np

from jaxdgp.data.tabular.kinds import spelt_alike
from jaxdgp.errors import InputError
from jaxdgp.evaluation.columns import encode, first_rows
from jaxdgp.evaluation.predictions import COLUMNS
from jaxdgp.types import CANARY, TEST, TRAIN, Predictions
from jaxdgp.workflows.audits.audit_input import (
    OUTPUTS,
    AuditInput,
    as_flags,
    as_text,
    refuse_first,
    require_size,
)
from jaxdgp.workflows.audits.losses import as_losses
from jaxdgp.workflows.audits.outputs import labelled_outputs


def check_predictions(given: AuditInput) -> Predictions:
    """Adds to ``given.notes`` whatever a reader of the results should know about the input."""
    kind = next((name for name in OUTPUTS if name in given.arrays), None)
    if (
        kind == "predicted"
        and "loss" in given.arrays
        and not {"labels", "target"} & {*given.arrays}
    ):
        kind = "loss"
    if kind is None:
        raise InputError(
            "An audit needs the model's outputs, as 'logits' or 'probs', or else as "
            "'true_class_probs', as 'predicted' classes or numbers, or as each row's 'loss'."
        )
    scores = given.arrays[kind]
    scores = scores[:, None] if scores.ndim == 1 else scores
    if scores.ndim != 2 or not scores.size:
        raise InputError(f"'{kind}' must have the shape [rows, classes], not {list(scores.shape)}.")
    require_size(f"'{kind}'", scores.size)

    def column(name: str, array: np.ndarray, width: int = 1) -> np.ndarray:
        array = array[:, 0] if array.shape[1:] == (1,) else array
        if array.shape not in ((len(scores),), (len(scores), width)):
            raise InputError(
                f"'{name}' has the shape {list(array.shape)}, but '{kind}' has "
                f"{list(scores.shape)}. It needs one entry for each row."
            )
        return array

    regression = kind == "predicted" and "target" in given.arrays and "labels" not in given.arrays
    truth = "target" if regression else "labels"
    for name in ("member",) if kind == "loss" else (truth, "member"):
        if name not in given.arrays:
            raise InputError(f"An audit needs '{name}', with one entry for each row.")
    member = as_flags(column("member", given.arrays["member"]), "member", given.locate)
    labels = column(truth, given.arrays[truth], scores.shape[1]) if truth in given.arrays else None
    optional = {name: column(name, given.arrays[name]) for name in COLUMNS if name in given.arrays}
    for name, array in optional.items():
        blank = array == "" if array.dtype.kind == "U" else ~np.isfinite(array)
        refuse_first(blank, array, name, given.locate, f"Every row needs its {name}.")
    if "domain" in optional:
        optional["domain"] = as_text(optional["domain"])
    if "split" in optional:
        optional["split"] = np.strings.lower(as_text(optional["split"]))
    predictions: Predictions
    if labels is None or regression or kind == "loss":
        predictions = as_losses(given, kind, scores, labels, member=member)
    else:
        logits, labels, names = labelled_outputs(given, kind, scores, labels, member)
        predictions = Predictions(logits=logits, labels=labels, member=member, class_names=names)
    splits = _without_unlabelled(predictions.labels, member, optional.get("split"))
    optional |= {} if splits is None else {"split": splits}
    _check_sides(member, splits, given.notes)
    if "id" in optional and _repeats(given, optional["id"], member) and "object" not in optional:
        optional["object"] = optional["id"]
        given.notes.append("Some ids repeat. Rows with one id count as views of one object.")
    attributes = {name: column(name, array) for name, array in given.attributes.items()}
    for name, array in (attributes | optional).items():
        if (name in attributes or name == "domain") and array.dtype.kind == "U":
            given.notes.extend(_spelling_notes(name, array))
    fields: dict[str, Any] = {field: optional.get(name) for name, field in COLUMNS.items()}
    return dataclasses.replace(
        predictions,
        attributes=attributes,
        covariates={name: column(name, array) for name, array in given.covariates.items()},
        top_class_only=kind == "predicted" and not regression,
        **fields,
    )


def _without_unlabelled(
    labels: np.ndarray, member: np.ndarray, splits: np.ndarray | None
) -> np.ndarray | None:
    """Splits that keep rows with no known label out of every contrast, and in their places."""
    if labels.ndim == 1 or not (blank := (labels < 0).all(1)).any():
        return splits
    return np.where(
        blank, "unlabelled", np.where(member, TRAIN, TEST) if splits is None else splits
    )


def _spelling_notes(name: str, column: np.ndarray) -> list[str]:
    """Values are compared as typed, so a slip of the keyboard would make a site of its own."""
    return [
        f"'{name}' holds both {first!r} and {value!r}, which count as two values. If they are "
        "one, spell them alike."
        for first, value in itertools.islice(spelt_alike(np.unique(column).tolist()), 1)
    ]


def _check_sides(member: np.ndarray, splits: np.ndarray | None, notes: list[str]) -> None:
    among = ""
    if splits is not None:
        usable = np.isin(splits, (TRAIN, TEST, *CANARY))
        if not usable.all():
            others = ", ".join(repr(name[:30]) for name in np.unique(splits[~usable])[:5].tolist())
            among = f" among the train and test rows (those of {others} enter no contrast)"
            notes.append(
                f"Only train and test rows enter a contrast. That leaves out {(~usable).sum():,} "
                f"rows of {others}."
            )
        member = member[usable]
    if not member.any():
        raise InputError(
            f"There are no members{among}. Add rows that the model was trained on, with member 1."
        )
    if member.all():
        raise InputError(
            f"There are no non-members{among}. Add rows that the model never saw, with member 0. "
            "If it saw them all, jaxdgp.audit_model can audit the way that it was trained."
        )


def _repeats(given: AuditInput, ids: np.ndarray, member: np.ndarray) -> bool:
    """Whether any id repeats. One that is on both sides is an error."""
    codes, distinct = encode(ids)
    if len(distinct) == len(ids):
        return False
    first = first_rows(codes)[codes]
    if (clash := member != member[first]).any():
        row = int(clash.argmax())
        raise InputError(
            f"The id {ids[row].item()!r} is on both sides, as a member and as a non-member: see "
            f"{given.locate(int(first[row]), 'id', None)} and {given.locate(row, 'id', None)}. "
            "Give each record its own id, and tie related rows by 'object' or 'group'."
        )
    return True
