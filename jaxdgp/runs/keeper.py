"""Ties a trainee to the folder that keeps its checkpoints and its history."""

import time

from jaxdgp.runs.events import write_events
from jaxdgp.runs.folder import write_history
from jaxdgp.runtime import hosts
from jaxdgp.storage import files
from jaxdgp.storage.locks import FileLock, Lease
from jaxdgp.training.checkpoints import Checkpoints
from jaxdgp.training.recipe import Recipe
from jaxdgp.training.snapshot import share
from jaxdgp.training.trainee import Trainee

_SECONDS_BETWEEN_WRITES = 10


class FolderKeeper:
    """Resumes a recipe from a folder, or starts it. Only the leader reads and writes there."""

    def __init__(self, recipe: Recipe, folder: files.Path, lock: FileLock | Lease) -> None:
        self._folder, self._lock = folder, lock
        self._checkpoints = Checkpoints(folder / "checkpoints", recipe.config.checkpoint.keep)
        snapshot = share(self._checkpoints.latest() if hosts.is_leader() else None)
        self.resumed = snapshot is not None
        self.trainee = Trainee(recipe, snapshot)
        self._epochs_written = len(self.trainee.history)
        self._written_at = time.monotonic()

    def epoch_ended(self) -> None:
        waited = time.monotonic() - self._written_at
        (due,) = hosts.largest(hosts.is_leader() and waited >= _SECONDS_BETWEEN_WRITES)
        if due:
            hosts.from_leader(self.write_history)

    def write_history(self) -> None:
        history = self.trainee.history
        if len(history) > self._epochs_written:
            self._lock.check()
            write_history(self._folder, history)
            write_events(self._folder, history, self._epochs_written)
        self._epochs_written, self._written_at = len(history), time.monotonic()

    def save(self) -> None:
        def start() -> None:
            self._lock.check()
            self.write_history()
            self._checkpoints.save(self.trainee.snapshot(), final=self.trainee.done)

        hosts.from_leader(start)

    def wait(self) -> None:
        hosts.from_leader(self._checkpoints.wait)
