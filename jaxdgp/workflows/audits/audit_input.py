"""What a user hands to an audit, before any check."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxdgp.errors import InputError

MOST_SCORES = 500_000_000
# The forms of a model's outputs. Of those given, the first is used.
OUTPUTS = ("logits", "probs", "true_class_probs", "predicted", "loss")
# What a file that has no logits or probabilities may call the others.
OTHER_OUTPUTS = {
    **dict.fromkeys(("true_class_prob", "true_class_probs"), "true_class_probs"),
    **dict.fromkeys(
        ("predicted", "predicted_label", "prediction", "predictions", "pred"), "predicted"
    ),
    **dict.fromkeys(("loss", "losses"), "loss"),
}

# Names a place for a message, from a row, the name of an array and a column within it.
Locate = Callable[[int, str, int | None], str]


def in_arrays(source: str = "") -> Locate:
    def locate(row: int, name: str, column: int | None) -> str:
        cell = "" if column is None else f", column {column}"
        return f"row {row}{cell} of '{name}'{source and f' in {source}'} (counting from 0)"

    return locate


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class AuditInput:
    """Arrays under the names of the NPZ format.

    Attributes:
      classes: the classes of the score columns, in order, if they have names.
      labels_are_names: whether an integer label is first looked for among ``classes``.
      notes: sentences about how the input was read.
    """

    arrays: Mapping[str, np.ndarray]
    attributes: Mapping[str, np.ndarray]
    covariates: Mapping[str, np.ndarray]
    classes: tuple[str, ...] | None
    labels_are_names: bool
    locate: Locate
    notes: list[str]


def as_array(value: Any, name: str) -> np.ndarray:
    """A NumPy array of numbers or text, from a list, a tensor or a pandas column."""
    try:
        array = np.asarray(detached(value))
        if array.dtype.kind in "OT":
            cells = array.ravel().tolist()
            blank = "" if any(isinstance(cell, str) for cell in cells) else np.nan
            filled = [blank if _is_missing(cell) else cell for cell in cells]
            array = np.array(filled).reshape(array.shape)
        if array.dtype.kind in "OMm":
            array = array.astype(str)
        if array.dtype.kind == "S":
            array = np.char.decode(array, "utf-8")
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot read '{name}' as an array: {error}") from error
    if "float" in array.dtype.name and array.dtype.itemsize < 4:
        array = array.astype(np.float32)
    if array.dtype.kind not in "biufU" or not array.ndim:
        raise InputError(
            f"'{name}' must be an array of real numbers or text, "
            f"not of type {array.dtype} and shape {array.shape}."
        )
    return array


def detached(value: Any) -> Any:
    """PyTorch's tensors, alone or in lists, as NumPy's arrays. Anything else is left as it is."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        # NumPy has no bfloat16.
        return (value.float() if "bfloat16" in str(value.dtype) else value).numpy()
    first = value
    while isinstance(first, list | tuple) and first:
        first = first[0]
    return [detached(each) for each in value] if hasattr(first, "detach") else value


def _is_missing(cell: object) -> bool:
    return cell is None or (not isinstance(cell, str) and str(cell) in ("nan", "<NA>", "NaT"))


def as_text(array: np.ndarray) -> np.ndarray:
    """Values as someone would type them: 3.0 is ``3``, and NaN is blank."""
    if array.dtype.kind == "f" and (np.abs(array) < 2**53).all() and (array % 1 == 0).all():
        array = array.astype(np.int64)
    text = array.astype(str)
    return np.where(np.isnan(array), "", text) if array.dtype.kind == "f" else text


def as_flags(array: np.ndarray, name: str, locate: Locate) -> np.ndarray:
    """Booleans, from 1/0, true/false or yes/no."""
    if array.dtype.kind == "U":
        words = np.strings.lower(np.strings.strip(array))
        yes, no = np.isin(words, ("1", "true", "yes")), np.isin(words, ("0", "false", "no"))
    else:
        yes, no = array == 1, array == 0
    refuse_first(~(yes | no), array, name, locate, "It takes 1/0, true/false or yes/no.")
    return yes


def refuse_first(bad: np.ndarray, array: np.ndarray, name: str, locate: Locate, why: str) -> None:
    """Raises for the first cell that ``bad`` marks, if there is one."""
    if bad.any():
        index = np.unravel_index(bad.argmax(), bad.shape)
        place = locate(int(index[0]), name, int(index[1]) if len(index) > 1 else None)
        value = array[index].item()
        shown = "a blank" if value == "" else repr(value)[:60]
        raise InputError(f"Found {shown} at {place}. {why}")


def require_size(name: str, scores: int) -> None:
    if scores > MOST_SCORES:
        raise InputError(
            f"{name} holds {scores:,} scores (rows times classes), and an audit takes at most "
            f"{MOST_SCORES:,}. Audit a random sample of the patients or objects."
        )
