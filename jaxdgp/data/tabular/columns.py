"""Gives the columns of a user's data their roles: label, domain, group, object, attributes."""

import unicodedata
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.data.checks import QUANTITY, looks_like_a_quantity, warn_once
from jaxdgp.data.readers.collection import Collection
from jaxdgp.data.roles import in_order
from jaxdgp.data.tabular.kinds import (
    COLUMN_KEYS,
    FEW_NUMBERS,
    Keys,
    as_numbers,
    holds_codes,
    spelt_alike,
)
from jaxdgp.errors import InputError, require_choice, some, unknown

# As ``data.group``: the rows have no patients, whatever their columns suggest.
NO_GROUP = "none"
_MOST_CLASSES_OF_FEW_ROWS = 20


def find_column(collection: Collection, key: str, name: str) -> str:
    """The column that ``data.KEY`` names. Arrays are often named in the plural."""
    table = collection.table
    if found := table.find(name) or table.find(f"{name}s"):
        return found
    problem = unknown("column", name, table.columns)
    raise InputError(f"data.{key} names no column of {table.path}. {problem}")


def named(collection: Collection, config: ConfigDict, key: str) -> list[str]:
    """The columns that ``data.KEY`` lists."""
    return [find_column(collection, key, name) for name in config[key]]


def keys_of(collection: Collection, config: ConfigDict) -> Keys:
    """What the keys say of how columns are read."""
    lists = {key: named(collection, config, key) for key in COLUMN_KEYS}
    return Keys(**lists, blanks=config.blanks, dates=config.dates)


def roles_of(collection: Collection, config: ConfigDict) -> dict[str, str]:
    """The label, the domain, the group and the object: the key of each such column."""
    keys = ["label", "object"] if config.rotations else ["label", "object", "domain"]
    if config.group != NO_GROUP:
        keys.append("group")
    return {find_column(collection, key, config[key]): key for key in keys if config[key]}


def without_role(collection: Collection, config: ConfigDict) -> list[str]:
    taken = roles_of(collection, config)
    return [name for name in collection.table.columns if name not in taken]


def filled(collection: Collection, key: str, name: str) -> np.ndarray:
    """The text of a column that may have no blanks."""
    column = find_column(collection, key, name)
    cells = collection.table.text(column)
    # A site or a patient may be called NA. A label that is NA is missing.
    blank = collection.table.missing(column) if key == "label" else cells == ""
    if blank.any():
        rows = np.flatnonzero(blank)
        others = f", and in {len(rows) - 1} more rows" if len(rows) > 1 else ""
        raise InputError(
            f"The {key} (column '{column}') is blank at {collection.where(int(rows[0]))}{others}. "
            "Fill it in, or remove the row."
        )
    if key in ("label", "domain"):
        # macOS stores an accent in a folder's name otherwise than a keyboard types it.
        cells = np.array([unicodedata.normalize("NFC", cell) for cell in cells.tolist()])
        for other, value in spelt_alike(in_order(cells)):
            warn_once(f"The {key}s '{other}' and '{value}' count as two. Is one misspelt?")
    return cells


def _doubt_placeholders(collection: Collection, column: str, negative: Sequence[str]) -> None:
    blank, table = collection.table.blank_numbers(column), collection.table
    doubtful = blank & ~np.isin(table.text(column), negative)
    if doubtful.any() and (blank | table.looks_numeric(column)).all():
        row = int(doubtful.argmax())
        cell = table.text(column)[row]
        found = f"The label '{cell}' at {collection.where(row)}"
        advice = "If it stands for a blank, remove those rows."
        if negative:
            raise InputError(
                f"{found} would count as positive. {advice} If it means no, add it to "
                "data.negative; if yes, give it a number."
            )
        warn_once(f"{found} counts as a class like any other. {advice}")


def read_labels(collection: Collection, config: ConfigDict) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's class, and the classes' names."""
    cells = filled(collection, "label", config.label)
    names = in_order(cells)
    _doubt_placeholders(collection, find_column(collection, "label", config.label), config.negative)
    if config.negative:
        for value in config.negative:
            require_choice("label in data.negative", value, names)
        if set(names) <= set(config.negative):
            raise InputError("data.negative names every label. Leave at least one that means yes.")
        return (~np.isin(cells, config.negative)).astype(np.int32), ("negative", "positive")
    if len(names) < 2:
        raise InputError(f"Every row has the label '{names[0]}'. It takes two classes or more.")
    if len(names) > max(_MOST_CLASSES_OF_FEW_ROWS, len(cells) / 2):
        raise InputError(
            f"The label '{config.label}' has {len(names)} values in {len(cells)} rows "
            f"({some(names)}). data.label must name a column of classes."
            + (f" {QUANTITY}" if looks_like_a_quantity(names) else "")
        )
    index = {name: position for position, name in enumerate(names)}
    return np.array([index[cell] for cell in cells.tolist()], np.int32), names


def read_objects(collection: Collection, config: ConfigDict) -> np.ndarray | None:
    return filled(collection, "object", config.object) if config.object else None


def read_attributes(collection: Collection, config: ConfigDict) -> dict[str, np.ndarray]:
    """The columns that an attacker may try to infer. The domain is one without being named."""
    table, attributes = collection.table, {}
    domain = None if config.rotations else find_column(collection, "domain", config.domain)
    coded = named(collection, config, "categorical")
    for name in config.attributes:
        column = find_column(collection, "attributes", name)
        if column == domain:
            continue
        values = as_numbers(table, column)
        measured = values is not None and len(np.unique(values)) > FEW_NUMBERS
        is_coded = column in coded or holds_codes(table, column)
        if (measured or table.is_numeric(column)) and not is_coded:
            attributes[column] = table.numbers(column, blanks=True)
        else:
            attributes[column] = np.where(table.missing(column), "", table.text(column))
    return attributes
