"""Trains a run's reference models: its own setup, on other halves of the sources."""

import numpy as np

from jaxdgp.errors import RunFailed
from jaxdgp.evaluation.references import reference_members
from jaxdgp.runs.evaluate import all_logits, members
from jaxdgp.runs.saver import FolderSaver
from jaxdgp.runtime import hosts
from jaxdgp.storage import files
from jaxdgp.storage.locks import FileLock, Lease
from jaxdgp.training.layout import can_join, make_layout, runs_at_once
from jaxdgp.training.loop import train_together
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.types import References


def reference_setups(setup: RunSetup) -> list[RunSetup]:
    """A setup for each reference model. Asking for more leaves the first ones as they are."""
    count = setup.config.attacks.reference_models
    if not count:
        return []
    halves = reference_members(setup.dataset, count, setup.seed)
    seeds = np.random.SeedSequence([setup.seed, 1]).generate_state(count) >> 1
    return [
        RunSetup(setup.config, setup.dataset, np.flatnonzero(half), int(seed))
        for half, seed in zip(halves, seeds, strict=True)
    ]


def train_references(setup: RunSetup, folder: files.Path, lock: FileLock | Lease) -> None:
    """Leaves each model's logits in ``references/N.npz``. Its checkpoints then go."""
    setups = reference_setups(setup)
    pending = hosts.from_leader(
        lambda: [index for index in range(len(setups)) if not _path(folder, index).exists()]
    )
    while pending:
        first = setups[pending[0]]
        group = [i for i in pending if can_join(first, setups[i])][: runs_at_once(first)]
        pending = [index for index in pending if index not in group]
        savers = [FolderSaver(setups[i], _path(folder, i).with_suffix(""), lock) for i in group]
        title = f"reference model {group[0] + 1} of {len(setups)}"
        train_together(savers, make_layout(first, len(group)), title)
        for index, saver in zip(group, savers, strict=True):
            _store(saver, _path(folder, index))


def _store(saver: FolderSaver, path: files.Path) -> None:
    if saver.run.error:
        raise RunFailed(f"A reference model failed. {saver.run.error}")
    arrays = {"logits": all_logits(saver.run), "member": members(saver.run)}

    def write() -> None:
        files.write_arrays(path, arrays)
        path.with_suffix("").rmtree()

    hosts.from_leader(write)


def read_references(folder: files.Path, count: int) -> References | None:
    if not count:
        return None
    stored = [files.read_arrays(_path(folder, index)) for index in range(count)]
    return References(
        logits=np.stack([each["logits"] for each in stored]),
        member=np.stack([each["member"] for each in stored]),
    )


def _path(folder: files.Path, index: int) -> files.Path:
    return folder / "references" / f"{index}.npz"
