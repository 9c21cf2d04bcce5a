"""Reads and writes the JSON files whose meaning depends on a folder's format version."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from jaxdgp.errors import InputError
from jaxdgp.storage import files, migration

# The version of run, study, audit and choice folders. Raise it only together with a migration.
FORMAT = 2


def write_record(path: files.Path, record: Mapping[str, Any]) -> None:
    """Writes ``run.json``, ``study.json`` or the like, stamped with the format version."""
    files.write_json(path, {"format": FORMAT, **record})


def read_record(path: files.Path) -> dict[str, Any]:
    """Reads what `write_record` wrote, and refuses a folder from a newer jaxdgp."""
    record = _as_written(path)
    if record["format"] == FORMAT or path.name != "run.json":
        return record
    with _damage_named(path):
        return migration.run_record(record, path.parent)


def read_config(path: files.Path) -> Any:
    """A run's or a study's ``config.json``, in its folder or copied out of it."""
    config = files.read_json(path)
    with _damage_named(path):
        is_earlier = _is_earlier(path.parent) and path.name == "config.json"
        return migration.config(config) if is_earlier or migration.is_marked(config) else config


def read_interface(folder: files.Path) -> dict[str, Any]:
    """A run's ``model.json``."""
    interface = files.read_json(path := folder / "model.json")
    with _damage_named(path):
        return migration.interface(interface, folder) if _is_earlier(folder) else interface


def _as_written(path: files.Path) -> dict[str, Any]:
    record = files.read_json(path)
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise InputError(f"{path} was not written by jaxdgp. Choose another folder.")
    if record["format"] > FORMAT:
        raise InputError(
            f"{path.parent} has format version {record['format']}, and this jaxdgp reads up to "
            f"{FORMAT}. Upgrade jaxdgp to open it."
        )
    return record


def _is_earlier(folder: files.Path) -> bool:
    kind = files.kind_of(folder)
    return kind is not None and _as_written(folder / f"{kind}.json")["format"] < FORMAT


@contextlib.contextmanager
def _damage_named(path: files.Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Restore it from a copy.") from error
