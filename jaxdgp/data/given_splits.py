"""A split that the user made: found in a column, and completed where it lacks a part."""

import re
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.data.checks import warn_once
from jaxdgp.data.readers.collection import Collection
from jaxdgp.data.splits import SPLIT_WORDS, link, split_rows
from jaxdgp.data.tabular.columns import find_column
from jaxdgp.errors import InputError, some
from jaxdgp.types import TEST, TRAIN, VAL

_SIDES = (TRAIN, VAL, TEST)
_OPEN = -1
# WILDS and CelebA number their splits.
_CODES = {"": _OPEN, "0": 0, "1": 1, "2": 2}
_CODES |= {word: _SIDES.index(split) for word, split in SPLIT_WORDS.items()}
_NUMBERED = ("split", "partition")
_SUGGESTIVE = re.compile(r"(.*[ _])?(split|partition|k?fold)|is[ _]?(train|test|val).*", re.I)


def find_split(collection: Collection, config: ConfigDict, notes: list[str]) -> str | None:
    """The column of ``data.split``, or else the one that is plainly a split."""
    if config.split:
        return find_column(collection, "split", config.split)
    table, found = collection.table, []
    roles = (config.label, config.domain, config.group, config.object, *config.ignore)
    taken = {table.find(each) for name in roles if name for each in (name, f"{name}s")}
    for column in (name for name in table.columns if name not in taken):
        named = _SUGGESTIVE.fullmatch(column)
        distinct = table.distinct(column)[0]
        if not named and len(distinct) > len(_CODES):
            continue
        values = set(map(_plain, distinct)) - {""}
        worded = values <= SPLIT_WORDS.keys() and {_CODES[value] for value in values} > {0}
        # Beside images, 0 and 1 cannot be a feature's values.
        numbers = [{"0", "1", "2"}]
        if collection.pictures is not None:
            numbers.append({"0", "1"})
        numbered = column.lower() in _NUMBERED and values in numbers
        if worded or (numbered and np.isin(table.text(column), ("0", "0.0")).mean() >= 0.5):
            found.append(column)
        elif named and len(values) > 1:
            notes.append(
                warn_once(
                    f"The column '{column}' may be a split, and is not used as one: jaxdgp draws "
                    "its own. To use it, spell it train, val and test, or name it in data.split if "
                    "those are its 0, 1 and 2. data.ignore leaves it out."
                )
            )
    if len(found) > 1:
        raise InputError(
            f"Several columns of {table.path} are splits: {some(found)}. Choose one with "
            "data.split, or add them to data.ignore."
        )
    return found[0] if found else None


def _plain(cell: str) -> str:
    # pandas writes 1 as 1.0 in a column that has blanks.
    return cell.lower().removesuffix(".0")


def read_split(collection: Collection, column: str, notes: list[str]) -> np.ndarray:
    """Each row's side, as a code for `complete_split`."""
    values, rows = np.unique(collection.table.text(column), return_inverse=True)
    cells = list(map(_plain, values.tolist()))
    for index, value in enumerate(cells):
        if value not in _CODES:
            raise InputError(
                f"The split (column '{column}') is '{value}' at "
                f"{collection.where(int(np.argmax(rows == index)))}. Spell it train, val or test "
                "(or 0, 1 or 2), or leave it blank to have it drawn."
            )
    note = "The data's own split is used"
    if any(value.isdigit() for value in cells):
        note += f": in the column '{column}', 0 is taken as train, 1 as val and 2 as test"
        warn_once(f"{note}. With data.ignore={column}, jaxdgp draws a split.")
    notes.append(f"{note}.")
    return np.array([_CODES[value] for value in cells])[rows]


def complete_split(
    given: np.ndarray,
    domains: np.ndarray,
    labels: np.ndarray,
    units: np.ndarray,
    sources: Sequence[str],
    config: ConfigDict,
    notes: list[str],
) -> np.ndarray:
    """Each row's split. Every domain gets all three, and every unit is whole on one side."""

    def lacking(side: int) -> np.ndarray:
        return ~np.isin(domains, np.unique(domains[sides == side]))

    def draw(rows: np.ndarray, val: float, test: float) -> np.ndarray:
        if not rows.any():
            return np.zeros(0, int)
        own = link(int(rows.sum()), [units[rows]])
        drawn = split_rows(domains[rows], labels[rows], own, config.seed, val, test)
        return (drawn == VAL) + 2 * (drawn == TEST)

    def whole(sides: np.ndarray) -> np.ndarray:
        """A unit that is on several sides is held out, and so never trained on."""
        furthest = np.full(units.max() + 1, _OPEN)
        np.maximum.at(furthest, units, sides)
        return furthest[units]

    def say(rows: np.ndarray, text: str) -> None:
        if names := [name for name in sources if name in domains[rows]]:
            notes.append(warn_once(text.format(some(names))))

    sides = given.copy()
    untrained, undivided = lacking(0), lacking(1) & lacking(2)
    say(
        untrained & (given != _OPEN),
        "The data's own split gives the source {} no training rows, so it is not used there. To "
        "keep such a domain unseen, leave it out of data.sources.",
    )
    sides[untrained | undivided] = _OPEN
    if moved := np.count_nonzero((whole(sides) != sides) & (sides != _OPEN)):
        notes.append(
            warn_once(
                "The data's own split has groups, objects or copies of an image on several sides. "
                f"Each is held out whole, which moves {moved:,} rows."
            )
        )
    sides = whole(sides)
    rows = sides == _OPEN
    say(rows & ~(untrained & (given != _OPEN)), "In {}, rows without a split are dealt at random.")
    sides[rows] = draw(rows, config.val_fraction, config.test_fraction)
    rows = lacking(2) & (sides == 1)
    say(rows, "In {}, half of the validation rows serve as test rows, which the attacks need.")
    sides[rows] = 1 + (draw(rows, 0, 0.5) > 0)
    rows = lacking(1) & (sides == 0)
    say(rows, "In {}, validation rows are taken from the training rows, by data.val_fraction.")
    sides[rows] = draw(rows, 0, config.val_fraction) > 0
    return np.array(_SIDES)[whole(sides)]
