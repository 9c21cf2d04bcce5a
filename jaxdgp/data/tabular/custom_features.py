"""Chooses which of a user's columns are features, encodes them, and stops the leaks in them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.data.checks import warn_once
from jaxdgp.data.readers.collection import Collection
from jaxdgp.data.tables.table import Table
from jaxdgp.data.tabular import columns, drift, features, ids, kinds, leaky_columns, leaky_rows
from jaxdgp.data.tabular.raw import Columns, find_columns
from jaxdgp.data.tabular.readings import describe_columns
from jaxdgp.data.units import table_units
from jaxdgp.errors import InputError
from jaxdgp.types import TRAIN


class Roles(NamedTuple):
    """The part of each row of a table.

    Attributes:
      used: the rows of the sources and the targets.
      units: each row's patient or object, if the data names any.
      copies: a number for each row, which its copies share.
    """

    labels: np.ndarray
    domains: np.ndarray
    splits: np.ndarray
    used: np.ndarray
    sources: Sequence[str]
    units: np.ndarray | None
    copies: np.ndarray

    def sides(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The training rows, the sources' other rows, and the targets' rows."""
        own, first = np.isin(self.domains[self.used], self.sources), self.splits[self.used] == TRAIN
        return self.used[own & first], self.used[own & ~first], self.used[~own]


class Features(NamedTuple):
    """The columns that a model may learn from, the one that names the rows, and all ids."""

    names: list[str]
    id_column: str | None
    ids: Sequence[str] = ()


def choose_features(
    collection: Collection,
    config: ConfigDict,
    labels: np.ndarray,
    rows: np.ndarray,
    notes: list[str],
) -> Features:
    """Only the sources' ``rows`` decide."""
    table, kept, id_columns, left_out = collection.table, [], [], []
    notes += table.notes
    if collection.features is not None:
        return Features([], None)
    ignored, keys = columns.named(collection, config, "ignore"), columns.keys_of(collection, config)
    coded = {*keys.categorical, *keys.numeric, *keys.ticks}
    for name in columns.without_role(collection, config):
        is_id = name not in coded and leaky_columns.is_id(table, name, rows)
        if is_id and name not in ignored and not leaky_columns.is_named_as_id(name):
            # Dates, ticks, free text and 80.53 kg may differ in every row too.
            is_text = kinds.is_free_text(table, name, rows) or kinds.has_a_unit(table, name, rows)
            is_id = not (kinds.structured_kind(table, name, rows, keys) or is_text)
        if is_id and (ids.are_ids(table, name) or leaky_columns.is_named_as_id(name)):
            id_columns.append(name)
        if name in ignored:
            continue
        if is_id:
            notes.append(warn_once(f"The column '{name}' looks like an id, and is left out."))
            left_out.append(name)
            continue
        kept.append(name)
        if leaky_columns.gives_label_away(table, name, labels, rows):
            doubt = "gives the label away"
        elif name not in coded and leaky_columns.is_named_as_id(name):
            doubt = "is named like an id"
        else:
            continue
        advice = "It is used as a feature: add it to data.ignore if it should not be."
        notes.append(warn_once(f"The column '{name}' {doubt}. {advice}"))
    id_column = min(id_columns, key=lambda name: not ids.are_ids(table, name), default=None)
    return Features(kept, id_column, left_out)


def copies_of(collection: Collection, chosen: Features, labels: np.ndarray) -> np.ndarray:
    """A number for each row, shared only by rows too unusual to be equal by chance."""
    array = collection.features
    values = _values(collection.table, chosen.names) if array is None else array.T
    return leaky_rows.copied_rows(labels, values)


def _values(table: Table, names: Sequence[str]) -> Iterator[np.ndarray]:
    for name in names:
        numbers = kinds.as_numbers(table, name)
        yield kinds.categories(table, name).codes if numbers is None else numbers


def table_inputs(
    collection: Collection, config: ConfigDict, chosen: Features, roles: Roles, notes: list[str]
) -> tuple[np.ndarray, dict[str, Any]]:
    """The rows that stay, and their ``inputs``, ``ids``, ``encoding`` and the like."""
    table, found = collection.table, list[str]()
    roles = roles._replace(used=_without_copies(collection, config, roles, found))
    trained, _, unseen = roles.sides()
    if collection.features is None:
        keys = columns.keys_of(collection, config)
        raw, remarks = find_columns(table, chosen.names, keys, trained)
        source, names = {"id": chosen.id_column}, ids.distinct_ids(table, chosen.id_column)
    else:
        raw, remarks = Columns.of_array(collection.features, config.blanks), []
        source, names = {"input": collection.input_name}, np.arange(len(table))
    training = raw.take(trained)
    named = None if roles.units is None else roles.units[trained]
    units = table_units(training, roles.labels[trained], named)
    encoding, rare = features.fit_encoding(training, units, roles.domains[trained])
    # A site that spells its categories its own way would otherwise lose them in silence.
    owners = unseen if roles.units is None else roles.units[unseen]
    unknown = drift.unknown_categories(raw.take(unseen), encoding, 0.1, owners)
    raw = raw.take(roles.used)
    notes += map(
        warn_once, [*found, *remarks, *rare, *unknown, *drift.unknown_codes(raw, encoding)]
    )
    readings = dict.fromkeys(chosen.ids, "left out: an id") | describe_columns(training, encoding)
    return roles.used, {
        "inputs": features.encode(raw, encoding),
        "ids": names[roles.used],
        "columns": raw,
        "encoding": encoding | source,
        "readings": readings,
    }


def _without_copies(
    collection: Collection, config: ConfigDict, roles: Roles, notes: list[str]
) -> np.ndarray:
    """The rows to use. A target's copy of a source's row is not unseen, and so is not scored."""
    keys, (trained, held_out, unseen) = roles.copies, roles.sides()
    if config.drop_duplicates:
        rows = np.concatenate([trained, held_out, unseen])
        used = np.sort(rows[np.unique(keys[rows], return_index=True)[1]])
        notes.append(f"Left out {len(rows) - len(used):,} rows that are copies of others.")
        return used
    own, total = np.concatenate([trained, held_out]), len(unseen)
    # The split already keeps the rows of one patient or object together.
    if roles.units is not None:
        unseen = unseen[~np.isin(roles.units[unseen], roles.units[own])]
    copies = unseen[np.isin(keys[unseen], keys[own])]
    if not len(copies) or leaky_rows.equal_by_chance(keys[own], keys[unseen]):
        return roles.used
    original = own[np.argmax(keys[own] == keys[copies[0]])]
    found = (
        f"{len(copies):,} of the {total:,} target rows are copies of a source's rows: "
        f"{collection.where(int(copies[0]))} repeats "
        f"{collection.where(int(original)).partition(' of ')[0]}."
    )
    if config.keep_copies:
        notes.append(f"{found} With data.keep_copies they are scored, which flatters accuracy.")
        return roles.used
    used = np.setdiff1d(roles.used, copies)
    if len(lost := np.setdiff1d(roles.domains[copies], roles.domains[used])):
        raise InputError(f"{found} That leaves '{lost[0]}' no row to score. Choose another target.")
    notes.append(f"{found} They are left out. data.keep_copies=true undoes this.")
    return used
