"""A run's reference models: the same run, on other halves of the sources."""

from collections.abc import Mapping

import numpy as np

from jaxdgp.config.attacks import USUAL_REFERENCES
from jaxdgp.evaluation.references import reference_members
from jaxdgp.models.nn.classifier import build_model, convolves
from jaxdgp.storage import files
from jaxdgp.storage.locks import FileLock, Lease
from jaxdgp.storage.outputs import read_references, reference_path, stack_references
from jaxdgp.training.fit import fit_all
from jaxdgp.training.layout import groups_of
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState
from jaxdgp.training.runtime import hosts
from jaxdgp.types import Predictions, References
from jaxdgp.workflows.runs.extra_models import UntilDone, is_whole, store, train_and_keep
from jaxdgp.workflows.runs.outputs import predict_all, predict_together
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
    return setup.on_halves(halves, seeds.tolist(), halves.max(0))


def references_in_memory(setup: RunSetup) -> References | None:
    """Trains them with no folder."""
    runs = fit_all(reference_setups(setup), "A reference model")
    return stack_references([_arrays(run, predict_all(run)) for run in runs], queries(setup))


def references_in_folder(
    setup: RunSetup, folder: files.Path, lock: FileLock | Lease
) -> References | None:
    """Trains those that ``references/N.npz`` lacks, resumably. Only the leader gets them."""
    setups, asked = reference_setups(setup), queries(setup)
    paths = [reference_path(folder, index) for index in range(len(setups))]
    missing = hosts.from_leader(
        lambda: [n for n, path in enumerate(paths) if not is_whole(folder, path, asked.values())]
    )

    def keep(runs: Mapping[int, RunState]) -> None:
        for n, outputs in zip(runs, predict_together([*runs.values()]), strict=True):
            store(paths[n], _arrays(runs[n], outputs))

    for group in groups_of([setups[index] for index in missing]):
        own = [setups.index(each) for each in group]
        savers = {n: UntilDone(setups[n], paths[n].with_suffix(""), lock) for n in own}
        title = f"reference model {own[0] + 1} of {len(setups)}"
        train_and_keep(savers, "references", title, keep)
    return read_references(folder, len(setups), asked) if hosts.is_leader() else None


def _arrays(run: RunState, outputs: Predictions) -> dict[str, np.ndarray]:
    logits, asked = outputs.logits, queries(run.setup)
    signals = {asked[name]: each for name, each in query(run, logits).items()}
    return {"logits": logits, "member": outputs.member, **signals}
