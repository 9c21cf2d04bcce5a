"""Finds stored files of a finished run that are no longer as they were written. No jax."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from jaxdgp.errors import InputError
from jaxdgp.results.rows import read_results
from jaxdgp.storage import files
from jaxdgp.types import TEST

# A checkpoint has a digest of its own, and a user may edit config.json to run it again.
_CHECKED = (
    *("results.csv", "errors.npz", "roc.csv", "predictions.npz"),
    *("examples.npz", "metrics.jsonl", "model.json"),
)


def digests(folder: files.Path) -> dict[str, str]:
    """The ``files`` entry of ``run.json``."""
    contents = {name: files.read_if_there(folder / name) for name in _CHECKED}
    return {
        name: hashlib.sha256(data).hexdigest()[:32]
        for name, data in contents.items()
        if data is not None
    }


def damage(folder: files.Path) -> list[str]:
    """The names of a finished run's files that are missing or changed."""
    record = files.read_record(folder / "run.json")
    if "files" not in record:
        return [name for name in _CHECKED if not _looks_whole(folder / name, record)]
    found = digests(folder)
    return [name for name in _CHECKED if record["files"].get(name) not in (None, found.get(name))]


def _looks_whole(path: files.Path, record: Mapping[str, Any]) -> bool:
    """For a run that stored no digests: whether the file can be read, and ends where it should."""
    data = files.read_if_there(path)
    if data is None:
        return path.name in ("examples.npz", "errors.npz", "roc.csv")
    try:
        if path.suffix == ".npz":
            return bool(files.read_arrays(path))
        if path.suffix == ".csv":
            return data.endswith(b"\n") and (path.stem == "roc" or _has_last_rows(path, record))
        parts = data.splitlines() if path.suffix == ".jsonl" else [data]
        return bool([json.loads(part) for part in parts])
    except (InputError, ValueError):
        return False


def _has_last_rows(path: files.Path, record: Mapping[str, Any]) -> bool:
    """Accuracies are written first, then the attacks, then the bound on epsilon from `iid`."""
    metrics, data = {row.metric for row in read_results(path)}, record["dataset"]
    wanted = {"balanced_accuracy/ood" if data["targets"] else "balanced_accuracy/train"}
    has_holdout = any(data["counts"][name].get(TEST) for name in data["sources"])
    no_iid = any(note.startswith("The iid") and "all of them" in note for note in record["notes"])
    if record["attacked"] and has_holdout and not no_iid:
        wanted.add("privacy/epsilon_lower_bound")
    return wanted <= metrics
