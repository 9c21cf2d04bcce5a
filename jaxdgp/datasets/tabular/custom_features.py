"""Chooses which of a user's columns are features, encodes them, and names the leaks in them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.datasets.checks import warn_once
from jaxdgp.datasets.readers.collection import Collection
from jaxdgp.datasets.tabular import columns, drift, features, kinds, leaky_columns, leaky_rows
from jaxdgp.tables.table import Table
from jaxdgp.types import TRAIN


class Roles(NamedTuple):
    """The part of each row of a table. ``used`` holds the rows of the sources and the targets."""

    labels: np.ndarray
    domains: np.ndarray
    splits: np.ndarray
    used: np.ndarray
    sources: Sequence[str]

    def sides(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The training rows, the sources' other rows, and the targets' rows."""
        own, first = np.isin(self.domains[self.used], self.sources), self.splits[self.used] == TRAIN
        return self.used[own & first], self.used[own & ~first], self.used[~own]


def table_inputs(
    collection: Collection, config: ConfigDict, roles: Roles, notes: list[str]
) -> tuple[np.ndarray, dict[str, Any]]:
    """The rows that stay, and their ``inputs``, ``ids`` and ``encoding``."""
    table, array, found = collection.table, collection.features, list(collection.table.notes)
    said = len(found)
    trained, held_out, _ = roles.sides()
    kept: list[str] = []
    id_column = None
    if array is None:
        own = np.union1d(trained, held_out)
        kept, id_column = _feature_columns(collection, config, roles.labels, own, found)
    values = _values(table, kept) if array is None else array.T
    roles = roles._replace(used=_check_copies(collection, config, roles, values, found))
    trained, _, unseen = roles.sides()
    encoding: dict[str, Any]
    if array is None:
        categorical = _named(collection, config, "categorical")
        encoding, remarks = features.fit_table(
            table, kept, categorical, trained, config.reading == 1
        )
        encoding["id"] = id_column
        inputs, ids = features.encode_table(table, encoding), features.row_ids(table, id_column)
        # A site that spells its categories its own way would otherwise lose them in silence.
        found += remarks + features.unknown_categories(table, encoding, unseen, 0.1)
    else:
        encoding = {"input": collection.input_name, "numbers": features.fit_numbers(array[trained])}
        inputs, ids = features.encode_numbers(array, encoding["numbers"]), np.arange(len(table))
    data = table if array is None else array
    encoding[drift.KEY] = drift.describe_rows(data, encoding, trained, roles.domains)
    notes += [*found[:said], *map(warn_once, found[said:])]
    notes += check_patients(collection, config, roles)
    return roles.used, {"inputs": inputs[roles.used], "ids": ids[roles.used], "encoding": encoding}


def check_patients(collection: Collection, config: ConfigDict, roles: Roles) -> list[str]:
    """Warns of patients on both sides of the split, whatever the inputs are."""
    if config.group:
        return []
    trained, held_out, unseen = roles.sides()
    others = np.concatenate([held_out, unseen])
    names = _without_role(collection, config)
    return list(map(warn_once, leaky_rows.split_patients(collection.table, names, trained, others)))


def _named(collection: Collection, config: ConfigDict, key: str) -> list[str]:
    return [columns.find_column(collection, key, name) for name in config[key]]


def _without_role(collection: Collection, config: ConfigDict) -> list[str]:
    keys = ("label", "group", "object") + ("domain",) * (not config.rotations)
    taken = [columns.find_column(collection, key, config[key]) for key in keys if config[key]]
    return [name for name in collection.table.columns if name not in taken]


def _feature_columns(
    collection: Collection,
    config: ConfigDict,
    labels: np.ndarray,
    rows: np.ndarray,
    notes: list[str],
) -> tuple[list[str], str | None]:
    """The features, and the column that names the rows. Only the sources' ``rows`` decide."""
    table, old, kept, id_column = collection.table, config.reading == 1, [], None
    ignored, categorical = (_named(collection, config, key) for key in ("ignore", "categorical"))
    for column in _without_role(collection, config):
        is_id = column not in categorical and leaky_columns.is_id(table, column, rows, old)
        if is_id and id_column is None and features.are_ids(table, column):
            id_column = column
        if column in ignored:
            continue
        if is_id:
            notes.append(f"The column '{column}' looks like an id, and is left out.")
            continue
        kept.append(column)
        if leaky_columns.gives_label_away(table, column, labels, rows):
            doubt = "gives the label away"
        elif column not in categorical and leaky_columns.is_named_as_id(column):
            doubt = "is named like an id"
        elif column not in categorical and leaky_columns.repeats_like_an_id(table, column, rows):
            doubt = "repeats as a patient's number would, which belongs in data.group"
        else:
            continue
        advice = "It is used as a feature: add it to data.ignore if it should not be."
        notes.append(f"The column '{column}' {doubt}. {advice}")
    return kept, id_column


def _values(table: Table, names: Sequence[str]) -> Iterator[np.ndarray]:
    for name in names:
        numbers = kinds.as_numbers(table, name)
        yield kinds.categories(table, name).codes if numbers is None else numbers


def _check_copies(
    collection: Collection,
    config: ConfigDict,
    roles: Roles,
    values: Iterable[np.ndarray],
    notes: list[str],
) -> np.ndarray:
    """The rows to use: with ``data.drop_duplicates``, one of each copy, by choice a source's."""
    keys = leaky_rows.copied_rows([roles.labels, *values], len(roles.labels))
    trained, held_out, unseen = roles.sides()
    if config.drop_duplicates:
        rows = np.concatenate([trained, held_out, unseen])
        used = np.sort(rows[np.unique(keys[rows], return_index=True)[1]])
        notes.append(f"Left out {len(rows) - len(used):,} rows that are copies of others.")
        return used
    own = np.concatenate([trained, held_out])
    # The split already keeps the rows of one patient or object together.
    for units in (
        columns.read_groups(collection, config),
        columns.read_objects(collection, config),
    ):
        if units is not None:
            unseen = unseen[~np.isin(units[unseen], units[own])]
    for rows, originals, name, of, least in (
        (unseen, own, "target", "a source's", 1),
        (held_out, trained, "held-out", "training", max(len(held_out) / 100, 3)),
    ):
        copies = rows[np.isin(keys[rows], keys[originals])]
        by_chance = rows is unseen and leaky_rows.equal_by_chance(keys[own], keys[unseen])
        if len(copies) >= least and not by_chance:
            original = originals[np.argmax(keys[originals] == keys[copies[0]])]
            notes.append(
                f"{len(copies):,} of the {len(rows):,} {name} rows are copies of {of} rows, so "
                f"they are not unseen: {collection.where(int(copies[0]))} repeats "
                f"{collection.where(int(original)).partition(' of ')[0]}. "
                "Set data.drop_duplicates=true to keep one of each."
            )
    return roles.used
