"""Saves and restores snapshots with orbax. No other module knows of it.

A checkpoint is an orbax folder and, written last, a JSON file of the same name with the
snapshot's values and a digest. Without that file the folder does not count, so nothing depends on
renaming; the digest finds damage that still decodes.

A checkpoint that the system cannot read may be sound, so it stops the run. One that is read, and is
wrong, is damaged and set aside. Neither is deleted.
"""

import concurrent.futures
import contextlib
import functools
import hashlib
import json
import logging
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxdgp.errors import InputError, RunFailed
from jaxdgp.progress import silenced
from jaxdgp.storage import files
from jaxdgp.training.snapshot import Snapshot, name_leaves, nest

_LOG = logging.getLogger(__name__)
MODEL = "model"


def _digest(snapshot: Snapshot) -> str:
    digest = hashlib.sha256(json.dumps(snapshot.values, sort_keys=True).encode())
    for name, array in sorted(snapshot.arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


class Damaged(InputError):
    """A checkpoint that lacks a part, or whose bytes are not those that were saved."""


@contextlib.contextmanager
def _checkpointer() -> Iterator[Any]:
    import orbax.checkpoint as ocp

    # This host saves whole arrays by itself, so orbax must not wait for the others.
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    _ignore_late_tasks()
    # Orbax raises its failure, and also logs a traceback for each task that the failure hit.
    with (
        silenced("absl", "asyncio"),
        ocp.Checkpointer(handler, multiprocessing_options=alone) as checkpointer,
    ):
        yield checkpointer


@functools.cache
def _ignore_late_tasks() -> None:
    """After a failure, each task that ends later finds its event loop closed, and would say so."""
    report = sys.unraisablehook

    def unless_late(fault: Any) -> None:
        if str(fault.exc_value) != "Event loop is closed":
            report(fault)

    sys.unraisablehook = unless_late


class Checkpoints:
    """The ``checkpoints/`` folder of a run: ``step-PHASE-STEP`` while it trains, then ``model``."""

    def __init__(self, folder: files.Path, keep: int = 2) -> None:
        self._folder, self._keep = folder, keep
        self._writer = concurrent.futures.ThreadPoolExecutor(1)
        self._writing: concurrent.futures.Future[None] | None = None

    def names(self) -> list[str]:
        """The whole checkpoints, newest first."""
        entries = files.entries(self._folder)
        names = {entry.stem for entry in entries if entry.suffix == ".json"}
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
            files.make_personal(self._folder)
            self._keep_only(earlier)
            # A bucket's checkpoint passes through a folder, so that one client does all transfers.
            with tempfile.TemporaryDirectory() as scratch, _checkpointer() as checkpointer:
                local = files.Path(scratch) / name if files.is_bucket(path) else path
                checkpointer.save(local, tree)
                files.close_tree(local)
                if local != path:
                    files.copy_tree(local, path)
            record = {"digest": _digest(snapshot), **snapshot.values}
            files.write_text(self._folder / f"{name}.json", json.dumps(record), personal=True)
        except (OSError, ValueError, RunFailed) as error:
            with contextlib.suppress(OSError, RunFailed):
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
            files.remove(entry)

    def read(self, name: str) -> Snapshot:
        """One checkpoint. Raises `Damaged`, or `RunFailed` if it cannot be read for now."""
        path = self._folder / name
        with tempfile.TemporaryDirectory() as scratch:
            # Orbax reads a copy, because its own errors do not tell the two cases apart.
            try:
                marker = (self._folder / f"{name}.json").read_bytes()
                files.copy_tree(path, files.Path(scratch) / name)
                return _restore(marker, files.Path(scratch) / name)
            except (FileNotFoundError, ValueError) as error:
                cause = str(error).partition("\n")[0].replace(scratch, str(self._folder))[:200]
                raise Damaged(f"The checkpoint {path} is damaged ({cause}).") from error
            except OSError as error:
                raise files.unreadable(path, error) from error

    def latest(self) -> Snapshot | None:
        """The newest sound checkpoint. Each damaged one that is newer is set aside, with a word."""
        names = self.names()
        for name in names:
            try:
                return self.read(name)
            except Damaged as error:
                parts = (self._folder / f"{name}.json", self._folder / name)
                place = files.set_aside(self._folder.parent, parts)
                then = "Training starts anew." if name == names[-1] else "Using the one before."
                _LOG.warning("%s It is kept in %s. %s", error, place, then)
        return None


def _restore(marker: bytes, path: files.Path) -> Snapshot:
    """Raises `ValueError` for any fault of the contents."""
    try:
        values = json.loads(marker)
        with _checkpointer() as checkpointer:
            tree = checkpointer.restore(path)
        arrays = {key[1:]: np.asarray(leaf) for key, leaf in name_leaves("", tree).items()}
        digest = values.pop("digest")
    except (OSError, MemoryError, ImportError):
        raise
    except Exception as error:  # Orbax and tensorstore raise errors of many kinds.
        raise ValueError(error) from error
    if digest != _digest(Snapshot(values, arrays)):
        raise ValueError("its contents do not match their digest")
    return Snapshot(values, arrays)


def model_paths(folder: files.Path) -> list[files.Path]:
    """The marker and the folder of the model that a run kept."""
    return [folder / "checkpoints" / name for name in (f"{MODEL}.json", MODEL)]
