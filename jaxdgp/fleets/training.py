"""Trains a fleet's models, and takes from each what the fleet keeps."""

import dataclasses
from collections.abc import Iterable

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.datasets.load import load_dataset
from jaxdgp.errors import InputError
from jaxdgp.evaluation.accuracy import accuracy_measures
from jaxdgp.evaluation.references import reference_members
from jaxdgp.fleets.fleet import SMALLEST, Fleet, Model, Pool
from jaxdgp.runs.notes import exposure_notes, penalty_notes
from jaxdgp.runs.outputs import measure_stability, predict_all
from jaxdgp.training.fit import fit_all
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState
from jaxdgp.types import Dataset, Measure


def train_fleet(config: ConfigDict, size: int, dataset: Dataset | None = None) -> Fleet:
    """The fleet of a run's resolved config, with no folder.

    ``config.data.seed`` settles the halves, and ``config.seed`` the weights and the batches.
    """
    check_size(size)
    setup = RunSetup(config, load_dataset(config.data) if dataset is None else dataset)
    pool = Pool.of(setup.original, config.data.seed)
    setup.dataset  # noqa: B018  Frozen features are computed now, so that the models share them.
    runs = fit_all(model_setups(setup, range(size)), "A fleet's model")
    return Fleet(pool=pool, seeds=tuple(range(size)), models=[keep(run, pool) for run in runs])


def check_size(size: int) -> None:
    if size < SMALLEST or size % 2:
        raise InputError(
            f"fleet must be an even number of at least {SMALLEST}, not {size}: models come in "
            "pairs, and each is attacked with the other pairs. 16 is a good start."
        )


def model_setups(setup: RunSetup, seeds: Iterable[int]) -> list[RunSetup]:
    """A setup for each of some models. It depends on the model's index, not on the fleet's size."""
    seeds = list(seeds)
    count = max(seeds, default=-1) + 1
    halves = reference_members(setup.original, count, setup.config.data.seed)
    starts = np.random.SeedSequence([setup.seed, 2]).generate_state(count) >> 1
    return [setup.on_rows(np.flatnonzero(halves[seed]), int(starts[seed])) for seed in seeds]


def keep(run: RunState, pool: Pool) -> Model:
    """A trained model's outputs, and all that can be measured without the others."""
    half = np.zeros(len(pool.rows.labels), bool)
    half[run.setup.rows] = True
    predictions = dataclasses.replace(predict_all(run), splits=pool.splits(half))
    stability, notes = measure_stability(run, predictions)
    declared = [Measure(*item) for item in run.declared["metrics"].items()]
    return Model(
        logits=predictions.logits,
        half=half,
        member=predictions.member,
        measures=[*accuracy_measures(predictions, **pool.roles), *stability, *declared],
        notes=[*exposure_notes(run), *notes, *run.declared["notes"], *penalty_notes(run)],
        history=run.history,
    )
