"""Reads predictions and references from NPZ files that anyone may have made."""

import math
import zipfile
from collections.abc import Callable, Sequence

import numpy as np

from jaxdgp.data.tables.limits import require_within
from jaxdgp.data.tables.table import fold
from jaxdgp.errors import InputError, unknown
from jaxdgp.evaluation.predictions import ATTRIBUTE_PREFIX, COLUMNS, RESERVED
from jaxdgp.storage import files
from jaxdgp.workflows.audits.audit_input import (
    OTHER_OUTPUTS,
    OUTPUTS,
    AuditInput,
    as_array,
    as_text,
    in_arrays,
    require_size,
)
from jaxdgp.workflows.audits.covariates import as_covariates, covariate_columns
from jaxdgp.workflows.audits.table_file import unused_note

ROLES = frozenset({*RESERVED, *OUTPUTS, "target"})

_ALIASES = {"label": "labels", "logit": "logits", "prob": "probs", "members": "member"}
_ALIASES |= {plural: name for name, plural in COLUMNS.items()}
_OTHER_NAMES = OTHER_OUTPUTS | dict.fromkeys(("target", "targets"), "target")


def is_archive(path: files.PathLike) -> bool:
    return files.as_path(path).suffix.lower() == ".npz"


def read_archive(
    path: files.PathLike,
    attributes: Sequence[str] | None,
    classes: tuple[str, ...] | None,
    covariates: Sequence[str] = (),
) -> AuditInput:
    """``attributes`` of None takes every array that has no other role."""
    asked = None if attributes is None else {fold(name) for name in (*attributes, *covariates)}

    def wanted(name: str) -> bool:
        return name in ROLES or asked is None or fold(_attribute_name(name)) in asked

    arrays, names = read_arrays(path, wanted, check_scores=True)
    kind = next((name for name in OUTPUTS if name in names), None)
    taken = (*RESERVED, kind, "target" if kind == "predicted" and "labels" not in names else None)
    others = {_attribute_name(name): name for name in names if name not in taken}
    choices = {fold(name): name for name in names} | {fold(k): v for k, v in others.items()}

    def find(name: str) -> str:
        if (found := choices.get(fold(name)) or choices.get(_canonical(name))) is None:
            raise InputError(f"{path}: {unknown('array', name, [*others] or names)}")
        return found

    chosen = {name: find(name) for name in (others if attributes is None else attributes)}
    chosen = {name: key for name, key in chosen.items() if key != "domain"}
    described = covariate_columns(map(find, covariates), ("member", kind), ("labels",))
    unused = [name for name in others.values() if name not in (*chosen.values(), *described)]
    stored = arrays.get("classes")
    return AuditInput(
        arrays=arrays,
        attributes={name: arrays[key] for name, key in chosen.items()},
        covariates=as_covariates({name: arrays[name] for name in described}),
        classes=classes or (None if stored is None else tuple(as_text(stored.ravel()).tolist())),
        labels_are_names=bool(classes) or (stored is not None and stored.dtype.kind != "U"),
        locate=in_arrays(str(path)),
        notes=[unused_note(unused)] if unused else [],
    )


def _attribute_name(name: str) -> str:
    return name.removeprefix(ATTRIBUTE_PREFIX)


def read_arrays(
    path: files.PathLike, wanted: Callable[[str], bool], check_scores: bool = False
) -> tuple[dict[str, np.ndarray], list[str]]:
    """The wanted arrays, and the names of all. Sizes are checked before anything is unpacked."""
    with files.users_archive(path) as archive:
        entries = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
        require_within(path, sum(entry.file_size for entry in entries), "bytes of arrays")
        named = {_canonical(entry.filename.removesuffix(".npy")): entry for entry in entries}
        if len(named) < len(entries):
            raise InputError(f"{path} has two arrays for one role. Remove one.")
        if not {"logits", "probs"} & set(named):
            named = {_OTHER_NAMES.get(fold(name), name): e for name, e in named.items()}
        for name, entry in named.items():
            _check_header(path, archive, entry, check_scores and name in ("logits", "probs"))
        arrays = {}
        for name in filter(wanted, named):
            with archive.open(named[name]) as packed:
                array = np.lib.format.read_array(packed, allow_pickle=False)
            arrays[name] = as_array(np.atleast_1d(array), name)
        return arrays, list(named)


def _canonical(name: str) -> str:
    role = _ALIASES.get(fold(name), fold(name))
    return role if role in RESERVED else name


def _check_header(
    path: files.PathLike, archive: zipfile.ZipFile, entry: zipfile.ZipInfo, is_scores: bool
) -> None:
    name = entry.filename.removesuffix(".npy")
    with archive.open(entry) as packed:
        shape, _, dtype = files.read_array_header(packed)
    files.refuse_pickle(path, name, dtype)
    if is_scores:
        require_size(f"'{name}' of {path}", math.prod(shape))
    if math.prod(shape) * max(dtype.itemsize, 1) > entry.file_size:
        raise ValueError(f"the array '{name}' is shorter than its shape {list(shape)} says")
