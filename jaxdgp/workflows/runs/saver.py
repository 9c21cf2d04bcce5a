"""Ties a run to the folder that keeps its checkpoints and its history."""

import time

from jaxdgp.storage import files
from jaxdgp.storage.locks import FileLock, Lease
from jaxdgp.training.checkpoints import Checkpoints
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState
from jaxdgp.training.runtime import hosts
from jaxdgp.training.snapshot import share
from jaxdgp.workflows.runs.events import write_events
from jaxdgp.workflows.runs.folder import write_history

_SECONDS_BETWEEN_WRITES = 10


class FolderSaver:
    """Resumes a setup from a folder, or starts it. Only the leader reads and writes there."""

    def __init__(self, setup: RunSetup, folder: files.Path, lock: FileLock | Lease) -> None:
        self._folder, self._lock = folder, lock
        self._checkpoints = Checkpoints(folder / "checkpoints", setup.config.checkpoint.keep)
        snapshot = share(self._checkpoints.latest() if hosts.is_leader() else None)
        self.resumed = snapshot is not None
        self.run = RunState(setup, snapshot)
        self._epochs_written = len(self.run.history)
        self._written_at = time.monotonic()

    def paused(self) -> None:
        waited = time.monotonic() - self._written_at
        (due,) = hosts.largest(hosts.is_leader() and waited >= _SECONDS_BETWEEN_WRITES)
        if due:
            hosts.from_leader(self.write_history)

    def write_history(self) -> None:
        history = self.run.history
        if len(history) > self._epochs_written:
            self._lock.check()
            write_history(self._folder, history)
            write_events(self._folder, history, self._epochs_written)
        self._epochs_written, self._written_at = len(history), time.monotonic()

    def save(self) -> None:
        def start() -> None:
            self._lock.check()
            self.write_history()
            self._checkpoints.save(self.run.snapshot(), final=self.run.done)

        hosts.from_leader(start)

    def wait(self) -> None:
        hosts.from_leader(self._checkpoints.wait)
