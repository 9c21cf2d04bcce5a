"""Chooses which of a user's columns are features, and encodes them."""

from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.datasets.checks import warn_once
from jaxdgp.datasets.readers.collection import Collection
from jaxdgp.datasets.tabular import columns, features, leaky_columns


def feature_inputs(
    collection: Collection,
    config: ConfigDict,
    labels: np.ndarray,
    source_rows: np.ndarray,
    training_rows: np.ndarray,
    notes: list[str],
) -> dict[str, Any]:
    """The ``inputs``, ``ids`` and ``encoding`` of all rows. Only the sources' are looked at."""
    table = collection.table
    if collection.features is not None:
        numbers = features.fit_numbers(collection.features[training_rows])
        return {
            "inputs": features.encode_numbers(collection.features, numbers),
            "ids": np.arange(len(table)),
            "encoding": {"input": collection.input_name, "numbers": numbers},
        }
    keys = ("label", "domain", "group", "object")
    taken = [columns.find_column(collection, key, config[key]) for key in keys if config[key]]
    ignored = [columns.find_column(collection, "ignore", name) for name in config.ignore]
    categorical = [columns.find_column(collection, "categorical", n) for n in config.categorical]
    kept, id_column = [], None
    for column in (name for name in table.columns if name not in taken):
        is_id = column not in categorical and leaky_columns.is_id(table, column, source_rows)
        if is_id and id_column is None and features.are_ids(table, column):
            id_column = column
        if column in ignored:
            continue
        if is_id:
            note = f"The column '{column}' looks like an id, and is left out."
            if not config.group and not features.are_ids(table, column):
                note += (
                    " It repeats: if it names patients, set data.group to keep their rows together."
                )
            notes.append(warn_once(note))
            continue
        kept.append(column)
        if leaky_columns.gives_label_away(table, column, labels, source_rows):
            doubt = "gives the label away"
        elif column not in categorical and leaky_columns.is_named_as_id(column):
            doubt = "is named like an id"
        else:
            continue
        advice = "It is used as a feature: add it to data.ignore if it should not be."
        notes.append(warn_once(f"The column '{column}' {doubt}. {advice}"))
    encoding, remarks = features.fit_table(table, kept, categorical, training_rows)
    notes += map(warn_once, remarks)
    encoding["id"] = id_column
    inputs, ids = features.encode_table(table, encoding), features.row_ids(table, id_column)
    return {"inputs": inputs, "ids": ids, "encoding": encoding}
