"""Matches labels, as numbers or as names, to the columns of the scores."""

from collections.abc import Sequence

import numpy as np

from jaxdgp.audits.audit_input import AuditInput, as_text, refuse_first
from jaxdgp.errors import InputError, some
from jaxdgp.evaluation.columns import encode
from jaxdgp.tables.table import fold

_TRUTHS = {"false": 0, "true": 1, "no": 0, "yes": 1}


def class_names(given: AuditInput, count: int) -> tuple[str, ...]:
    if given.classes is None:
        return tuple(map(str, range(count)))
    if len(given.classes) != count or len(set(given.classes)) != count:
        raise InputError(
            f"The scores are of {count} classes, so they need {count} different class names, in "
            f"the order of their columns, not: {some(given.classes, 20)}."
        )
    return given.classes


def class_indices(given: AuditInput, labels: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Reads all labels in one way: as names, or else as column numbers."""
    codes, distinct = encode(labels)
    typed = as_text(distinct).tolist()
    exact = {name: index for index, name in enumerate(names)}
    # Headers may come in any letter case, and a spreadsheet may write the class 3 as 3.0.
    loose = {_loosely(name): index for name, index in exact.items()}
    if len(loose) < len(exact):
        loose = {}
    numbers = {str(index): index for index in range(len(names))}
    numbers |= _TRUTHS if len(names) == 2 else {}
    by_name = [exact.get(label, loose.get(_loosely(label), -1)) for label in typed]
    by_number = [numbers.get(_loosely(label), -1) for label in typed]
    readings = [by_name, by_number]
    if labels.dtype.kind != "U" and not given.labels_are_names:
        readings.reverse()
    elif given.classes and any(_loosely(name) in numbers for name in names):
        # With classes 1 to 3, a label 0 is a mistake, and no sign that all labels are positions.
        readings.pop()
    indices = max((np.array(reading)[codes] for reading in readings), key=lambda i: (i >= 0).sum())
    if given.classes is None:
        why = (
            f"With these scores a label is a whole number from 0 to {len(names) - 1}. For other "
            "labels, list the classes in the order of the score columns: --classes=A,B."
        )
    else:
        why = f"That label is not among the classes: {some(names, 20)}."
    refuse_first(indices < 0, labels, "labels", given.locate, why)
    return indices


def _loosely(label: str) -> str:
    try:
        return f"{float(label.replace(',', '.')):.15g}"
    except ValueError:
        return fold(label)
