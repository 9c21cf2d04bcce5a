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
from jaxdgp.runs.damage import damage
from jaxdgp.runs.identity import differences
from jaxdgp.storage import files
from jaxdgp.types import Dataset, DataSpec, ImageFormat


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
    return None if files.read_if_there(path) is None else files.read_record(path)


def check_folder(folder: files.Path, config: ConfigDict, identity: Mapping[str, Any]) -> None:
    """Refuses a folder that holds the work of another run."""
    files.refuse_other_kinds(folder, "run")
    record = read_run(folder)
    # A run that failed before it saved anything leaves nothing to lose.
    if record is None or (record["status"] == "failed" and not _has_checkpoint(folder)):
        return
    if changed := differences(record["identity"], identity, config):
        raise InputError(
            f"{folder} holds another run: {'; '.join(changed)}. "
            "Choose another --workdir, or delete that folder to start again."
        )


def is_finished(
    folder: files.Path, config: ConfigDict, evaluation: Mapping[str, Any], attack: bool
) -> bool:
    """Whether the folder holds this evaluation's results, whole, and attacked if wanted."""
    record = read_run(folder)
    return (
        record is not None
        and record["status"] == "finished"
        and (record["attacked"] or not attack)
        and not differences(record["evaluation"], evaluation, config)
        and ("fleet" in record or (folder / "report.html").exists())
        and not damage(folder)
    )


def _has_checkpoint(folder: files.Path) -> bool:
    held = [*files.entries(folder / "checkpoints"), *files.entries(folder / "models")]
    return any(entry.suffix in (".json", ".npz") or entry.name.isdigit() for entry in held)


def write_inputs(folder: files.Path, config: ConfigDict, interface: Interface) -> None:
    """Stores what a run was given: its config, the user's own code, and the model's interface."""
    files.write_json(folder / "config.json", config.to_dict())
    for section, kind in COMPONENTS.items():
        if registry.is_users(config[section].name):
            files.write_bytes(code_path(folder, kind), registry.source(kind, config[section].name))
    spec = dataclasses.asdict(interface.spec)
    files.write_json(folder / "model.json", {**interface._asdict(), "spec": spec})


def code_path(folder: files.Path, kind: str) -> files.Path:
    """Where a run keeps its copy of the user's own dataset, model or method."""
    return folder / "code" / f"{kind}.py"


def read_interface(folder: files.Path) -> Interface:
    stored = files.read_json(folder / "model.json")
    spec = files.with_tuples(stored["spec"])
    spec["image"] = spec["image"] and ImageFormat(**files.with_tuples(spec["image"]))
    rest = {name: stored.get(name) for name in ("trained", "backbone")}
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
    }
