"""Readmission at 130 US hospitals, with the emergency room's patients as the target.

Strack et al., Impact of HbA1c Measurement on Hospital Readmission Rates, 2014. The task is that of
Gardner, Popovic and Schmidt, Benchmarking Distribution Shift in Tabular Data with TableShift, 2023.
"""

import functools
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxdgp.data.folders import data_folder, stamp
from jaxdgp.data.roles import choose_roles, in_order, rows_in_use
from jaxdgp.data.splits import link, split_rows
from jaxdgp.data.tables.read import read_table
from jaxdgp.data.tables.table import Table
from jaxdgp.data.tabular.features import encode, fit_encoding
from jaxdgp.data.tabular.ids import distinct_ids
from jaxdgp.data.tabular.kinds import Keys
from jaxdgp.data.tabular.raw import find_columns
from jaxdgp.data.tabular.readings import describe_columns
from jaxdgp.errors import InputError, require_choice, require_range, unknown
from jaxdgp.types import TRAIN, VAL, Dataset

URL = "https://archive.ics.uci.edu/dataset/296/diabetes+130-us+hospitals+for+years+1999-2008"
_NAMES = ("diabetic_data.csv", "diabetic_data.csv.gz")
_STAY, _PATIENT, _DOMAIN, _LABEL = (
    "encounter_id",
    "patient_nbr",
    "admission_source_id",
    "readmitted",
)
_OUTCOMES = ("NO", "<30", ">30")
_CODES = ("admission_type_id", "discharge_disposition_id", "diag_1", "diag_2", "diag_3")
# Smaller sources of admission are pooled, under the name `other`.
_LEAST_ROWS = 60


def default_config() -> ConfigDict:
    return ConfigDict(
        {
            "path": placeholder(str),
            "sources": (),
            "targets": ("7",),
            "attributes": (),
            "val_fraction": 0.1,
            "test_fraction": 0.2,
            "per_domain": placeholder(int),
        }
    )


def files(config: ConfigDict) -> list[Path]:
    place = Path(config.path).expanduser() if config.path else data_folder() / "diabetes"
    for path in (place, *(place / name for name in _NAMES)):
        if path.is_file() and path.suffix.lower() != ".zip":
            return [path]
    raise InputError(
        f"There is no {_NAMES[0]} at {place}. Download the archive from {URL} and unpack it into "
        f"{data_folder() / 'diabetes'}, or name the unpacked file with data.path."
    )


def domain_names(config: ConfigDict) -> tuple[str, ...]:
    return in_order(_read(config)[2])


def load(config: ConfigDict) -> Dataset:
    require_range("data.val_fraction", config.val_fraction, 0.001, 0.9)
    require_range("data.test_fraction", config.test_fraction, 0.001, 0.95 - config.val_fraction)
    table, rows, domains = _read(config)
    sources, targets = choose_roles(config, in_order(domains))
    labels = (table.text(_LABEL)[rows] != "NO").astype(np.int32)
    patients = table.text(_PATIENT)[rows]
    shares = config.val_fraction, config.test_fraction
    splits = split_rows(domains, labels, link(len(rows), [patients]), config.seed, *shares)
    in_source = np.isin(domains, sources)
    # Validation rows count for a target's accuracy, and enter no contrast.
    returning = np.isin(domains, targets) & np.isin(patients, patients[in_source])
    splits[returning] = VAL
    used = rows_in_use(config, sources, domains, labels, splits)

    roles = {table.column(name) for name in (_STAY, _PATIENT, _DOMAIN, _LABEL)}
    columns = [name for name in table.columns if name not in roles]
    for name in config.attributes:
        require_choice("column in data.attributes", name, columns)
    trained, kept = used[in_source[used] & (splits[used] == TRAIN)], rows[used]
    raw, _ = find_columns(table, columns, Keys(list(map(table.column, _CODES))), rows[trained])
    training = raw.take(rows[trained])
    encoding, _ = fit_encoding(training, patients[trained], domains[trained])
    raw = raw.take(kept)
    return Dataset(
        inputs=encode(raw, encoding),
        labels=labels[used],
        domains=domains[used],
        splits=splits[used],
        ids=distinct_ids(table, _STAY)[kept],
        class_names=("not readmitted", "readmitted"),
        sources=sources,
        targets=targets,
        groups=patients[used],
        attributes={
            name: np.where(table.missing(name), "", table.text(name))[kept]
            for name in config.attributes
        },
        encoding=encoding | {"id": _STAY},
        columns=raw,
        readings=describe_columns(training, encoding),
        title="Diabetes readmission",
        public=True,
        notes=(
            f"{len(set(patients[returning].tolist())):,} patients have stays in both a source and "
            f"the target. Their {returning.sum():,} target rows count for accuracy, as in "
            "TableShift, and no attack uses them.",
        ),
    )


def _read(config: ConfigDict) -> tuple[Table, np.ndarray, np.ndarray]:
    """The table, the rows that the task keeps, and their domains."""
    return _parse(files(config)[0], stamp(files(config)))


@functools.lru_cache(1)
def _parse(path: Path, version: str) -> tuple[Table, np.ndarray, np.ndarray]:
    table = read_table(path, (_LABEL, _DOMAIN))
    outcomes = table.text(_LABEL)
    for row in np.flatnonzero(~np.isin(outcomes, _OUTCOMES)):
        problem = unknown("outcome", outcomes[row], _OUTCOMES)
        raise InputError(f"At {table.where(row, _LABEL)}: {problem}")
    rows = np.flatnonzero(~table.missing("race"))
    names, codes, counts = np.unique(
        table.text(_DOMAIN)[rows], return_inverse=True, return_counts=True
    )
    return table, rows, np.where(counts < _LEAST_ROWS, "other", names)[codes]
