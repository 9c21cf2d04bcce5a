"""Saves and restores snapshots with orbax. No other module knows of it.

A checkpoint is an orbax folder and, written last, a JSON file of the same name with the
snapshot's values and a digest. Without that file the folder does not count, so nothing depends on
renaming; the digest finds damage that still decodes.
"""

import concurrent.futures
import contextlib
import hashlib
import json
import logging
import tempfile
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxdgp.errors import InputError, RunFailed
from jaxdgp.storage import files
from jaxdgp.training.snapshot import Snapshot, name_leaves, nest

_LOG = logging.getLogger(__name__)
MODEL = "model"


def _digest(snapshot: Snapshot) -> str:
    digest = hashlib.sha256(json.dumps(snapshot.values, sort_keys=True).encode())
    for name, array in sorted(snapshot.arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def _checkpointer() -> Any:
    import orbax.checkpoint as ocp

    # This host saves whole arrays by itself, so orbax must not wait for the others.
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _copy_tree(source: files.Path, target: files.Path) -> None:
    for entry in source.iterdir():
        if entry.is_dir():
            _copy_tree(entry, target / entry.name)
        else:
            files.write_bytes(target / entry.name, entry.read_bytes())


@contextlib.contextmanager
def _on_disk(path: files.Path) -> Iterator[files.Path]:
    """``path`` itself, or for a bucket a passing folder, so that one client does all transfers."""
    if files.is_bucket(path):
        with tempfile.TemporaryDirectory() as folder:
            yield files.Path(folder) / path.name
    else:
        yield path


class Checkpoints:
    """The ``checkpoints/`` folder of a run: ``step-PHASE-STEP`` while it trains, then ``model``."""

    def __init__(self, folder: files.Path, keep: int = 2) -> None:
        self._folder, self._keep = folder, keep
        self._damaged: set[str] = set()
        self._writer = concurrent.futures.ThreadPoolExecutor(1)
        self._writing: concurrent.futures.Future[None] | None = None

    def names(self) -> list[str]:
        """The whole checkpoints, newest first."""
        entries = files.entries(self._folder)
        names = {entry.stem for entry in entries if entry.suffix == ".json"} - self._damaged
        return sorted(names, key=lambda name: (name == MODEL, name), reverse=True)

    def save(self, snapshot: Snapshot, final: bool) -> None:
        """Starts to save in the background, once the save before has ended."""
        self.wait()
        name = MODEL if final else "step-{phase:02d}-{step:09d}".format(**snapshot.values)
        self._writing = self._writer.submit(self._write, name, snapshot)

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing is not None:
            writing.result()

    def _write(self, name: str, snapshot: Snapshot) -> None:
        path = self._folder / name
        tree = nest("", {f"/{key}": np.asarray(array) for key, array in snapshot.arrays.items()})
        earlier = [other for other in self.names() if other != name]
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._keep_only(earlier)
            self._damaged.clear()
            with _on_disk(path) as local, _checkpointer() as checkpointer:
                checkpointer.save(local, tree)
                if local != path:
                    _copy_tree(local, path)
            record = {"digest": _digest(snapshot), **snapshot.values}
            files.write_text(self._folder / f"{name}.json", json.dumps(record))
        except (OSError, ValueError, RunFailed) as error:
            with contextlib.suppress(OSError):
                self._keep_only(earlier)
            full = "space" in str(error).lower()
            cause = "the disk is full" if full else str(error).partition("\n")[0][:300]
            raise RunFailed(
                f"Cannot save the checkpoint {path}: {cause}. Earlier checkpoints are unharmed. "
                "Free some space, then run the same command again."
            ) from error
        self._keep_only([name] if name == MODEL else [name, *earlier][: self._keep])

    def _keep_only(self, names: list[str]) -> None:
        """Removes all else, half-written folders included. A marker goes before its folder."""
        entries = files.entries(self._folder)
        others = [e for e in entries if e.name.removesuffix(".json") not in names]
        for entry in sorted(others, key=lambda entry: entry.suffix != ".json"):
            if entry.is_dir():
                entry.rmtree()
            else:
                entry.unlink()

    def read(self, name: str) -> Snapshot:
        """One checkpoint, or an `InputError` if it is missing or damaged."""
        path = self._folder / name
        try:
            values = json.loads((self._folder / f"{name}.json").read_bytes())
            with _on_disk(path) as local, _checkpointer() as checkpointer:
                if local != path:
                    _copy_tree(path, local)
                tree = checkpointer.restore(local)
            arrays = {key[1:]: np.asarray(leaf) for key, leaf in name_leaves("", tree).items()}
            if values.pop("digest") != _digest(Snapshot(values, arrays)):
                raise ValueError("its contents do not match their digest")
        # Orbax and tensorstore raise errors of many kinds for a damaged file.
        except Exception as error:
            cause = str(error).partition("\n")[0][:200]
            raise InputError(f"The checkpoint {path} is missing or damaged ({cause}).") from error
        return Snapshot(values, arrays)

    def latest(self) -> Snapshot | None:
        """The newest checkpoint that can be read, with a warning for each that cannot."""
        names = self.names()
        for index, name in enumerate(names):
            try:
                snapshot = self.read(name)
            except InputError as error:
                older = index + 1 < len(names)
                _LOG.warning("%s %s", error, "Using the one before." if older else "Starting anew.")
                # Set aside, so that it does not outrank the checkpoints that follow.
                self._damaged.add(name)
            else:
                return snapshot
        return None


def read_model(folder: files.Path) -> dict[str, Any]:
    """The Flax variables of the model that a run kept."""
    return nest(MODEL, Checkpoints(folder / "checkpoints").read(MODEL).arrays)
