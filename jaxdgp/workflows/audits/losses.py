"""Models that are known by one number a row: a regression by its errors, any other by its loss.

The attacks read a row's margin, so each loss becomes logits whose margin ranks it.
"""

import dataclasses
import itertools
from typing import Any

import numpy as np
from scipy import special

from jaxdgp.errors import InputError
from jaxdgp.types import Predictions, References
from jaxdgp.workflows.audits.audit_input import AuditInput, Locate, refuse_first
from jaxdgp.workflows.audits.labels import class_indices, classes_among
from jaxdgp.workflows.audits.scores import with_margins

# Its square is still finite.
_LARGEST = 1e150


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Losses(Predictions):
    """Its classes only keep the two sides alike: a regression's are its target's quartiles.

    Attributes:
      outputs: ``[n]`` the predicted numbers if there is a ``target``, and else the losses.
    """

    outputs: np.ndarray
    target: np.ndarray | None
    loss_only: bool = True

    def losses(self, outputs: np.ndarray) -> np.ndarray:
        return outputs if self.target is None else np.abs(outputs - self.target)

    def logits_of(self, outputs: np.ndarray, step: float = 0.0) -> np.ndarray:
        """Any model's outputs, on the scale that the audited model's own set.

        With a ``step``, they are rounded to its multiples first.
        """
        outputs = (outputs / step).round() * step if step else outputs
        own, losses = self.losses(self.outputs), self.losses(outputs)
        if self.target is None:
            # A loss may have any unit, sign and skew, so only its rank counts.
            ladder, counts = np.unique(own, return_counts=True)
            below = (np.cumsum(counts) - counts / 2) / len(own)
            margins = -np.interp(losses, ladder, special.logit(below))
        else:
            # Training moves the large errors most, which ranks would squeeze together.
            margins = (np.median(own) - losses) / (own.std() or 1.0)
        return with_margins(margins[:, None], self.labels, max(len(self.class_names), 2))

    @property
    def steps(self) -> dict[str, float]:
        """By remedy, what the outputs are rounded to: the powers of ten below their spread."""
        coarse = 10 ** np.floor(np.log10(self.outputs.std() or 1.0))
        return {"fine_rounding": float(coarse / 10), "coarse_rounding": float(coarse)}


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class ReferenceLosses(References):
    """``outputs`` is ``[models, n]``, as in `Losses`."""

    outputs: np.ndarray


def own_outputs(predictions: Predictions) -> np.ndarray:
    return predictions.outputs if isinstance(predictions, Losses) else predictions.logits


def as_references(predictions: Predictions, outputs: np.ndarray, member: np.ndarray) -> References:
    """Each of ``outputs`` has the form of `own_outputs`."""
    if not isinstance(predictions, Losses):
        return References(logits=outputs, member=member)
    logits = np.stack([predictions.logits_of(each) for each in outputs])
    return ReferenceLosses(logits=logits, member=member, outputs=outputs)


def as_numbers(array: np.ndarray, name: str, locate: Locate) -> np.ndarray:
    """``[n]`` from ``[n]`` or ``[n, 1]``."""
    if array.dtype.kind == "U":
        raise InputError(f"'{name}' holds text. Give numbers or, for classes, give 'labels'.")
    if array.size != len(array):
        raise InputError(
            f"'{name}' must be one number a row, not {list(array.shape)}. Of several targets or "
            "tokens, give each row's mean loss as `loss`."
        )
    numbers = array.astype(np.float64).ravel()
    refuse_first(~(np.abs(numbers) < _LARGEST), numbers, name, locate, "It must be finite.")
    return numbers


def as_losses(
    given: AuditInput, kind: str, outputs: np.ndarray, truth: np.ndarray | None, **fields: Any
) -> Losses:
    """``truth`` is a regression's target or, beside a ``loss``, any labels."""
    outputs, target = as_numbers(outputs, kind, given.locate), None
    labels: np.ndarray = np.zeros(len(outputs), int)
    names: tuple[str, ...] = ("all",)
    if truth is not None and kind == "loss":
        names = given.classes or classes_among(truth)
        labels = class_indices(dataclasses.replace(given, labels_are_names=True), truth, names)
    elif truth is not None:
        target = as_numbers(truth, "target", given.locate)
        edges = np.unique(np.quantile(target, [0.25, 0.5, 0.75], method="lower"))
        middle = (f"over {low:g} up to {high:g}" for low, high in itertools.pairwise(edges))
        labels = np.searchsorted(edges, target)
        names = (f"up to {edges[0]:g}", *middle, f"over {edges[-1]:g}")
    losses = Losses(
        logits=outputs, labels=labels, class_names=names, outputs=outputs, target=target, **fields
    )
    return dataclasses.replace(losses, logits=losses.logits_of(outputs))
