"""Models of which only the outputs are kept: ``N.npz``, with checkpoints in ``N/`` until then."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from jaxdgp.errors import RunFailed
from jaxdgp.storage import files
from jaxdgp.storage.outputs import read_outputs, write_outputs
from jaxdgp.training.layout import make_layout
from jaxdgp.training.loop import Watch, train_together
from jaxdgp.training.run_state import RunState
from jaxdgp.training.runtime import hosts
from jaxdgp.workflows.runs.saver import FolderSaver


def is_whole(folder: files.Path, path: files.Path, wanted: Collection[str] = ()) -> bool:
    return read_outputs(folder, path, wanted) is not None


def store(path: files.Path, arrays: Mapping[str, np.ndarray]) -> None:
    hosts.from_leader(lambda: write_outputs(path, arrays))


class UntilDone(FolderSaver):
    """Checkpoints a model only while it is unfinished. A quick one never touches the disk."""

    def paused(self) -> None: ...

    def save(self) -> None:
        if not self.run.done:
            super().save()


def train_and_keep(
    savers: Mapping[int, UntilDone],
    kind: str,
    title: str,
    keep: Callable[[Mapping[int, RunState]], None],
    watch: Watch | None = None,
) -> None:
    """Trains numbered models together. All that end well are kept before any failure is raised."""
    group = list(savers.values())
    train_together(group, make_layout(group[0].run.setup, len(group)), title, watch)
    if ended := {index: saver.run for index, saver in savers.items() if not saver.run.error}:
        keep(ended)
    for index, saver in savers.items():
        if saver.run.error:
            raise RunFailed(f"Model {index} of the {kind} failed. {saver.run.error}")
