"""A run's reference models: the same run, on other halves of the sources."""

from collections.abc import Mapping, Sequence

import numpy as np

from jaxdgp.config.attacks import USUAL_REFERENCES
from jaxdgp.errors import RunFailed
from jaxdgp.evaluation.references import reference_members
from jaxdgp.models.nn.classifier import build_model, convolves
from jaxdgp.storage import files
from jaxdgp.storage.locks import FileLock, Lease
from jaxdgp.training.fit import fit_all
from jaxdgp.training.layout import groups_of, make_layout
from jaxdgp.training.loop import train_together
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState
from jaxdgp.training.runtime import hosts
from jaxdgp.types import References
from jaxdgp.workflows.runs.extra_models import UntilDone, is_whole, store
from jaxdgp.workflows.runs.outputs import all_logits, members
from jaxdgp.workflows.runs.queries import queries, query


def usual_references(setup: RunSetup) -> int:
    """How many a run trains unasked: none if it convolves images, or a source cannot be halved."""
    images = setup.spec.image is not None
    if images and convolves(build_model(setup.config.model, setup.spec), setup.spec):
        return 0
    halves = reference_members(setup.original, USUAL_REFERENCES, setup.seed)
    sources = (setup.original.domains == name for name in setup.original.sources)
    return USUAL_REFERENCES if all(halves[:, rows].any(1).all() for rows in sources) else 0


def reference_setups(setup: RunSetup) -> list[RunSetup]:
    """A setup for each reference model. Asking for more leaves the first ones as they are."""
    count = setup.config.attacks.reference_models
    if not count:
        return []
    halves = reference_members(setup.original, count, setup.seed)
    seeds = np.random.SeedSequence([setup.seed, 1]).generate_state(count) >> 1
    return [
        setup.on_rows(np.flatnonzero(half), int(seed))
        for half, seed in zip(halves, seeds, strict=True)
    ]


def references_in_memory(setup: RunSetup) -> References | None:
    """Trains them with no folder."""
    runs = fit_all(reference_setups(setup), "A reference model")
    return _stacked([_arrays(run) for run in runs], queries(setup))


def references_in_folder(
    setup: RunSetup, folder: files.Path, lock: FileLock | Lease
) -> References | None:
    """Trains those that ``references/N.npz`` lacks, resumably. Only the leader gets them."""
    setups, asked = reference_setups(setup), queries(setup)
    paths = [_path(folder, index) for index in range(len(setups))]
    missing = hosts.from_leader(
        lambda: [n for n, path in enumerate(paths) if not is_whole(folder, path, asked.values())]
    )
    for group in groups_of([setups[index] for index in missing]):
        own = [paths[setups.index(each)] for each in group]
        savers = [
            UntilDone(each, path.with_suffix(""), lock)
            for each, path in zip(group, own, strict=True)
        ]
        title = f"reference model {setups.index(group[0]) + 1} of {len(setups)}"
        train_together(savers, make_layout(group[0], len(group)), title)
        for saver, path in zip(savers, own, strict=True):
            if saver.run.error:
                raise RunFailed(f"A reference model failed. {saver.run.error}")
            store(path, _arrays(saver.run))
    if not hosts.is_leader():
        return None
    return _stacked([files.read_arrays(path) for path in paths], asked)


def read_references(folder: files.Path, count: int) -> References | None:
    return _stacked([files.read_arrays(_path(folder, index)) for index in range(count)], {})


def _arrays(run: RunState) -> dict[str, np.ndarray]:
    logits, asked = all_logits(run), queries(run.setup)
    signals = {asked[name]: each for name, each in query(run, logits).items()}
    return {"logits": logits, "member": members(run), **signals}


def _stacked(
    models: Sequence[dict[str, np.ndarray]], asked: Mapping[str, str]
) -> References | None:
    if not models:
        return None

    def stack(array: str) -> np.ndarray:
        return np.stack([each[array] for each in models])

    signals = {name: stack(array) for name, array in asked.items()}
    return References(logits=stack("logits"), member=stack("member"), signals=signals)


def _path(folder: files.Path, index: int) -> files.Path:
    return folder / "references" / f"{index}.npz"
