"""Models of which only the outputs are kept: ``N.npz``, with checkpoints in ``N/`` until then."""

import logging
from collections.abc import Collection, Mapping

import numpy as np

from jaxdgp.errors import InputError
from jaxdgp.storage import files
from jaxdgp.training.runtime import hosts
from jaxdgp.workflows.runs.saver import FolderSaver

_LOG = logging.getLogger(__name__)


def is_whole(folder: files.Path, path: files.Path, wanted: Collection[str] = ()) -> bool:
    """Whether a model's file can be read, and has the arrays that the attacks now want.

    A damaged one is set aside in the run's ``folder``.
    """
    if files.read_if_there(path) is None:
        return False
    try:
        return set(wanted) <= set(files.read_arrays(path))
    except InputError:
        place = files.set_aside(folder, [path])
        _LOG.warning("%s is damaged. It is kept in %s, and trained again.", path, place)
        return False


def store(path: files.Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Keeps a model's outputs. Its checkpoints then go."""

    def write() -> None:
        files.write_arrays(path, arrays)
        held = files.entries(path.with_suffix(""))
        spent = [entry for entry in held if entry.name != files.DAMAGED]
        for entry in [path.with_suffix("")] if spent == held else spent:
            files.remove(entry)

    hosts.from_leader(write)


class UntilDone(FolderSaver):
    """Checkpoints a model only while it is unfinished. A quick one never touches the disk."""

    def paused(self) -> None: ...

    def save(self) -> None:
        if not self.run.done:
            super().save()
