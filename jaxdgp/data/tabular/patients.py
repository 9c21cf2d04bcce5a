"""Finds each row's patient: in the column of ``data.group``, or in one that is plainly theirs."""

from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.data.checks import warn_once
from jaxdgp.data.readers.collection import Collection
from jaxdgp.data.tables.table import Table
from jaxdgp.data.tabular import columns, leaky_columns
from jaxdgp.data.tabular.columns import NO_GROUP
from jaxdgp.data.tabular.kinds import categories

# With fewer values, a column called `subject` or `patient` may be a kind, and no person.
_FEWEST_BARE_NAMES = 20


def find_groups(
    collection: Collection,
    config: ConfigDict,
    domains: np.ndarray | None,
    sources: Sequence[str],
    notes: list[str],
) -> tuple[str | None, np.ndarray | None]:
    """The column of patients and each row's, if there is one."""
    if config.group == NO_GROUP:
        return None, None
    if config.group:
        return config.group, columns.filled(collection, "group", config.group)
    table = collection.table
    sites = np.zeros(len(table), int) if domains is None else domains
    rows = np.arange(len(table)) if domains is None else np.flatnonzero(np.isin(domains, sources))
    coded = columns.named(collection, config, "categorical")
    names = [name for name in columns.without_role(collection, config) if name not in coded]
    names.sort(key=lambda name: not leaky_columns.is_named_as_person(name))
    for name in names:
        if _names_patients(table, name, sites, rows):
            notes.append(
                warn_once(
                    f"The column '{name}' is taken for the patient, since its values recur. A "
                    "patient's rows stay on one side of the split, and count as one record. "
                    f"data.group={NO_GROUP} undoes this."
                )
            )
            own = np.strings.add("row ", np.arange(1, len(table) + 1).astype(str))
            spelt = np.asarray(categories(table, name), str)
            return name, np.where(table.blank_numbers(name), own, spelt)
    return None, None


def _names_patients(table: Table, name: str, sites: np.ndarray, rows: np.ndarray) -> bool:
    if not leaky_columns.is_named_as_id(name):
        return leaky_columns.repeats_like_an_id(table, name, rows)
    filled = ~table.blank_numbers(name)
    codes = categories(table, name).codes[filled].astype(np.int64)
    count = len(np.unique(codes))
    if leaky_columns.is_named_as_person(name):
        is_bare = name.lower() in ("patient", "subject", "participant")
        return (_FEWEST_BARE_NAMES if is_bare else 3) <= count < len(codes)
    # A plain `id` that only recurs between sites is each site's own row number.
    within = np.unique(sites, return_inverse=True)[1][filled] * len(table) + codes
    return leaky_columns.is_id(table, name, rows) and len(np.unique(within)) < len(codes)
