"""The records in a run's folder. No jax."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.config.defaults import COMPONENTS
from jaxdgp.errors import InputError
from jaxdgp.storage import files, formats
from jaxdgp.storage.digests import CHECKED, digests
from jaxdgp.types import Dataset, DataSpec, ImageFormat
from jaxdgp.workflows.runs.identity import FINGERPRINT, differences


class Interface(NamedTuple):
    """What a trained model takes and gives: the content of ``model.json``.

    Attributes:
      trained: the ``model`` section of what the checkpoint holds, if that is not the run's own.
      backbone: the digest of the frozen weights that turn images into its inputs, if any do.
    """

    spec: DataSpec
    class_names: tuple[str, ...]
    encoding: Mapping[str, Any]
    trained: Mapping[str, Any] | None = None
    backbone: str | None = None


def read_run(folder: files.Path) -> dict[str, Any] | None:
    """The folder's ``run.json``, or None if no run has started there."""
    path = folder / "run.json"
    return None if files.read_if_there(path) is None else formats.read_record(path)


def stored_config(folder: files.Path) -> dict[str, Any]:
    """The config of the run that a command would continue there, or nothing."""
    path = folder / "config.json"
    is_begun = files.kind_of(folder) == "run" and path.exists() and has_begun(folder)
    return formats.read_config(path) if is_begun else {}


def has_begun(folder: files.Path) -> bool:
    """Whether a run has something to lose. One that failed before it saved anything has not."""
    record = read_run(folder)
    return record is not None and (record["status"] != "failed" or bool(_saved_work(folder)))


def kept_encoding(folder: files.Path) -> Mapping[str, Any] | None:
    """The encoding that the run was begun with, where today's could not be the same."""
    if (read_run(folder) or {}).get("keeps_encoding") and has_begun(folder):
        return read_interface(folder).encoding
    return None


def check_folder(folder: files.Path, identity: Mapping[str, Any]) -> str:
    """Refuses a folder that holds the work of another run, or of one that cannot be told.

    Returns:
      Why the run's data cannot be read as it was, if it cannot. Its results then stand as they are.
    """
    files.refuse_other_kinds(folder, "run")
    # The record is written first, so it is looked for last: another worker may be starting.
    saved, record = _saved_work(folder), read_run(folder)
    if record is None and saved:
        raise InputError(
            f"{folder} holds {saved[0]}/ but no run.json, so nothing shows which command made "
            "them. Restore run.json, or delete that folder to start again."
        )
    if record is None or not has_begun(folder):
        return ""
    unchecked, excuse = record.get("unchecked", []), record.get("if_data_differs", "")
    if is_misread := bool(excuse) and record["identity"][FINGERPRINT] != identity[FINGERPRINT]:
        unchecked = [*unchecked, FINGERPRINT]
    wanted = {key: value for key, value in identity.items() if key not in unchecked}
    if changed := differences(record["identity"], wanted):
        raise InputError(
            f"{folder} holds another run: {'; '.join(changed)}. "
            "Choose another --workdir, or delete that folder to start again."
        )
    return excuse if is_misread else ""


def is_finished(folder: files.Path, evaluation: Mapping[str, Any], attack: bool) -> bool:
    """Whether the folder holds this evaluation's results, whole, and attacked if wanted."""
    record = read_run(folder)
    return (
        record is not None
        and record["status"] == "finished"
        and (record["attacked"] or not attack)
        and not differences(record["evaluation"], evaluation)
        and not damage(folder)
    )


def damage(folder: files.Path) -> list[str]:
    """The names of a finished run's files that are missing or changed."""
    stored, found = formats.read_record(folder / "run.json").get("files", {}), digests(folder)
    return [name for name in CHECKED if name in stored and stored[name] != found.get(name)]


def _saved_work(folder: files.Path) -> list[str]:
    return [
        name
        for name in ("checkpoints", "models", "references")
        if any(
            entry.suffix in (".json", ".npz") or entry.name.isdigit()
            for entry in files.entries(folder / name)
        )
    ]


def write_inputs(folder: files.Path, config: ConfigDict, interface: Interface) -> None:
    """Stores what a run was given: its config, the user's own code, and the model's interface."""
    files.write_json(folder / "config.json", config.to_dict())
    for section, kind in COMPONENTS.items():
        if registry.is_users(config[section].name):
            files.write_bytes(code_path(folder, kind), registry.source(kind, config[section].name))
    write_interface(folder, interface)


def write_interface(folder: files.Path, interface: Interface) -> None:
    spec = dataclasses.asdict(interface.spec)
    files.write_json(folder / "model.json", {**interface._asdict(), "spec": spec}, personal=True)


def code_path(folder: files.Path, kind: str) -> files.Path:
    """Where a run keeps its copy of the user's own dataset, model or method."""
    return folder / "code" / f"{kind}.py"


def read_interface(folder: files.Path) -> Interface:
    stored = formats.read_interface(folder)
    spec = files.with_tuples(stored["spec"])
    spec["image"] = spec["image"] and ImageFormat(**files.with_tuples(spec["image"]))
    rest = {name: stored[name] for name in ("trained", "backbone")}
    return Interface(DataSpec(**spec), tuple(stored["class_names"]), stored["encoding"], **rest)


def write_history(folder: files.Path, history: Sequence[Mapping[str, Any]]) -> None:
    files.write_text(folder / "metrics.jsonl", "".join(f"{json.dumps(line)}\n" for line in history))


def describe_dataset(name: str, dataset: Dataset) -> dict[str, Any]:
    """The ``dataset`` entry of ``run.json``."""
    counts = {}
    for domain in (*dataset.sources, *dataset.targets):
        splits, sizes = np.unique(dataset.splits[dataset.domains == domain], return_counts=True)
        counts[domain] = dict(zip(splits.tolist(), sizes.tolist(), strict=True))
    return {
        "name": registry.short_name(name),
        "title": dataset.title or registry.short_name(name),
        "fingerprint": dataset.fingerprint,
        "sources": dataset.sources,
        "targets": dataset.targets,
        "class_names": dataset.class_names,
        "target_objects": dataset.target_objects,
        "public": dataset.public,
        "counts": counts,
        "readings": dict(dataset.readings),
    }
