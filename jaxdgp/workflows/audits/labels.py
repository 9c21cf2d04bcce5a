"""Matches labels, as numbers or as names, to the columns of the scores."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from jaxdgp.data.tabular.kinds import spelling
from jaxdgp.errors import InputError, some
from jaxdgp.evaluation.columns import encode
from jaxdgp.workflows.audits.audit_input import AuditInput, as_flags, as_text, refuse_first

UNKNOWN = -1
# Of the tests that overrule or doubt what a user gave.
LEVEL = 1e-4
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


def classes_among(*columns: np.ndarray) -> tuple[str, ...]:
    """The classes that occur, each as it is first spelt, for outputs that have no columns."""
    spelt: dict[str, str] = {}
    for column in columns:
        for label in as_text(np.unique(column)).tolist():
            spelt.setdefault(_loosely(label), label)
    return tuple(label for label in spelt.values() if label)


def class_indices(
    given: AuditInput, labels: np.ndarray, names: Sequence[str], array: str = "labels"
) -> np.ndarray:
    """Reads all labels in one way: as names, or else as column numbers."""
    readings = _readings(labels, names)
    if labels.dtype.kind != "U" and not given.labels_are_names:
        readings.reverse()
    elif given.classes and any(_loosely(name) in _numbers(len(names)) for name in names):
        # With classes 1 to 3, a label 0 is a mistake, and no sign that all labels are positions.
        readings.pop()
    indices = max(readings, key=lambda found: (found >= 0).sum())
    if given.classes is None:
        why = (
            f"With these scores a label is a whole number from 0 to {len(names) - 1}. For other "
            "labels, list the classes in the order of the score columns: --classes=A,B."
        )
    else:
        why = f"That label is not among the classes: {some(names, 20)}."
    refuse_first(indices < 0, labels, array, given.locate, why)
    return indices


def likelier_reading(
    given: AuditInput, labels: np.ndarray, names: Sequence[str], top: np.ndarray, member: np.ndarray
) -> np.ndarray:
    """As `class_indices`, but numbers that may be names or positions go by the ``top`` class."""
    if labels.dtype.kind == "U" or given.labels_are_names or not member.any():
        return class_indices(given, labels, names)
    by_name, by_position = _readings(labels, names)
    if min(by_name.min(), by_position.min()) < 0 or (by_name == by_position).all():
        return class_indices(given, labels, names)
    named, placed = ((each == top)[member] for each in (by_name, by_position))
    only_named, only_placed = int(np.sum(named & ~placed)), int(np.sum(placed & ~named))
    as_names = clearly_more(only_named, only_placed)
    if not clearly_more(only_placed, only_named):
        given.notes.append(
            f"The labels are numbers, and so are the classes ({some(names, 4)}). With labels as "
            f"class names the model gets {named.mean():.0%} of its training rows right, and with "
            f"labels as positions among the scores {placed.mean():.0%}. They are read as "
            f"{'names' if as_names else 'positions'}. Labels given as text are always names."
        )
    return by_name if as_names else by_position


def clearly_more(wins: int, losses: int) -> bool:
    """A one-sided sign test."""
    return bool(wins > losses and special.bdtr(losses, wins + losses, 0.5) < LEVEL)


def label_sets(given: AuditInput, labels: np.ndarray) -> np.ndarray:
    """A multi-label model's labels: booleans or, where some are not known, 1, 0 and `UNKNOWN`."""
    if labels.dtype.kind == "U":
        unknown = np.isin(np.strings.strip(labels), ("", "-1", "-1.0"))
        present = as_flags(np.where(unknown, "0", labels), "labels", given.locate)
    else:
        unknown = (labels != labels) | (labels == UNKNOWN)
        present = as_flags(np.where(unknown, 0, labels), "labels", given.locate)
    if not unknown.any():
        return present
    if (present | unknown).all():
        place = given.locate(int(unknown.any(1).argmax()), "labels", None)
        raise InputError(
            f"No label is 0, so a blank or -1, as at {place}, could mean absent or unknown. "
            "Write 0 for absent, and leave only unknown labels blank."
        )
    given.notes.append(
        f"{unknown.sum():,} of the {unknown.size:,} labels are unknown (blank or -1), in "
        f"{unknown.any(1).sum():,} rows. They are left out of each row's scores."
    )
    return np.where(unknown, UNKNOWN, present).astype(np.int8)


def _readings(labels: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
    """Each label's column if it is a name, and if it is a position. -1 where it cannot be."""
    codes, distinct = encode(labels)
    typed = as_text(distinct).tolist()
    exact = {name: index for index, name in enumerate(names)}
    # Headers may come in any letter case, and a spreadsheet may write the class 3 as 3.0.
    loose = {_loosely(name): index for name, index in exact.items()}
    if len(loose) < len(exact):
        loose = {}
    numbers = _numbers(len(names))
    by_name = [exact.get(label, loose.get(_loosely(label), -1)) for label in typed]
    by_number = [numbers.get(_loosely(label), -1) for label in typed]
    return [np.array(reading)[codes] for reading in (by_name, by_number)]


def _numbers(count: int) -> dict[str, int]:
    return {str(index): index for index in range(count)} | (_TRUTHS if count == 2 else {})


def _loosely(label: str) -> str:
    try:
        return f"{float(label.replace(',', '.')):.15g}"
    except ValueError:
        return spelling(label)
