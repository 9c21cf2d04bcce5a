"""Checks a user's reference models, and joins them to the audited rows."""

from collections.abc import Mapping
from itertools import repeat

import numpy as np

from jaxdgp.errors import InputError
from jaxdgp.types import Predictions, References
from jaxdgp.workflows.audits.audit_input import as_flags, as_text, in_arrays
from jaxdgp.workflows.audits.losses import Losses, as_numbers, as_references
from jaxdgp.workflows.audits.scores import from_true_class, to_logits


def check_references(
    arrays: Mapping[str, np.ndarray], predictions: Predictions, source: str, by_id: bool
) -> References:
    """``arrays`` holds the outputs, ``member`` and, if ``by_id``, ``id``."""
    arrays = {name.removeprefix("reference_"): each for name, each in arrays.items()}
    kinds: tuple[str, ...] = ("logits", "probs", "true_class_probs")
    if isinstance(predictions, Losses):
        kinds = ("loss" if predictions.target is None else "predicted",)
    kind = next((name for name in kinds if name in arrays), kinds[0])
    shape = "[models, rows]" if predictions.loss_only else "[models, rows, classes]"
    for name in (kind, "member", *(["id"] if by_id else [])):
        if name not in arrays:
            raise InputError(
                f"There is no '{name}' in {source}. These references are "
                f"{' or '.join(map(repr, kinds[:2]))} {shape}, 'member' [models, rows] and, in a "
                "file, 'id' [rows]."
            )
    scores, member = arrays[kind], arrays["member"]
    scores = scores[..., None] if scores.ndim == 2 else scores
    if scores.ndim != 3 or not scores.size or member.shape != scores.shape[:2]:
        raise InputError(
            f"In {source}, '{kind}' must be {shape} and 'member' [models, rows], "
            f"not {list(arrays[kind].shape)} and {list(member.shape)}."
        )
    count = len(arrays["id"]) if by_id else len(predictions.labels)
    if count != scores.shape[1] or (by_id and arrays["id"].ndim != 1):
        raise InputError(
            f"The models in {source} score {scores.shape[1]:,} rows, but there are {count:,} "
            f"{'ids' if by_id else 'audited rows'}."
        )
    rows = _join(arrays["id"], predictions, source) if by_id else np.arange(count)
    locates = [in_arrays(f"model {model} of {source}") for model in range(len(scores))]
    trained = [as_flags(each, "member", at)[rows] for each, at in zip(member, locates, strict=True)]
    if predictions.loss_only:
        outputs = np.stack([as_numbers(*each) for each in zip(scores, repeat(kind), locates)])
        return as_references(predictions, outputs[:, rows], np.stack(trained))
    multi_label, classes = predictions.labels.ndim == 2, len(predictions.class_names)
    theirs = scores.shape[2] if multi_label else max(scores.shape[2], 2)
    if (true_class := kind == "true_class_probs") and (multi_label or scores.shape[2] > 1):
        raise InputError(f"In {source}, '{kind}' must be [models, rows], of one label a row.")
    if not true_class and theirs != classes:
        raise InputError(
            f"The models in {source} score {theirs} classes, and the audited model {classes}. "
            "They must score the same ones, in the same order."
        )
    logits = np.empty((len(scores), len(rows), classes), np.result_type(scores.dtype, np.float32))
    for model, locate in enumerate(locates):
        logits[model] = (
            from_true_class(scores[model][rows], predictions.labels, classes, locate, [])
            if true_class
            else to_logits(scores[model], kind, multi_label, locate, [])[rows]
        )
    return References(logits=logits, member=np.stack(trained))


def _join(ids: np.ndarray, predictions: Predictions, source: str) -> np.ndarray:
    """For each audited row, its row among the references. Ids are compared as text."""
    if predictions.ids is None:
        raise InputError(f"{source} is joined on 'id'. Add an id column to the predictions.")
    theirs, ours = as_text(ids), as_text(predictions.ids)
    order = np.argsort(theirs)
    ladder = theirs[order]
    if (twice := ladder[1:] == ladder[:-1]).any():
        raise InputError(f"The id '{ladder[twice.argmax()]}' occurs twice in {source}. Keep one.")
    places = np.searchsorted(ladder, ours).clip(max=len(ladder) - 1)
    if (absent := ladder[places] != ours).any():
        raise InputError(
            f"{source} lacks {absent.sum():,} of the audited ids, such as '{ours[absent.argmax()]}'"
            f" (its own first id is '{theirs[0]}'). Score every row with every reference model."
        )
    return order[places]
