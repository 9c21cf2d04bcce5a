"""Trains a fleet's models, and takes from each what the fleet keeps."""

import copy
import dataclasses
from collections.abc import Iterable

import numpy as np

from jaxdgp.evaluation.accuracy import accuracy_measures
from jaxdgp.evaluation.fleets.fleet import Fleet, FleetModel, Pool
from jaxdgp.evaluation.references import reference_members
from jaxdgp.results.metrics import STEP
from jaxdgp.training.fit import fit_all
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState
from jaxdgp.types import Measure
from jaxdgp.workflows.runs.notes import exposure_notes
from jaxdgp.workflows.runs.outputs import all_logits, measure_stability, members, predict_all
from jaxdgp.workflows.runs.queries import query


def train_fleet(setup: RunSetup, size: int) -> Fleet:
    """With no folder. ``data.seed`` settles the halves, and ``seed`` the weights and batches."""
    pool = Pool.of(setup.original, setup.config.data.seed)
    runs = fit_all(model_setups(setup, range(size)), "A fleet's model")
    return Fleet(pool=pool, models=[keep(run, pool) for run in runs])


def model_setups(setup: RunSetup, seeds: Iterable[int]) -> list[RunSetup]:
    """A setup for each of some models. It depends on the model's index, not on the fleet's size."""
    seeds = list(seeds)
    count = max(seeds, default=-1) + 1
    halves = reference_members(setup.original, count, setup.config.data.seed)
    starts = np.random.SeedSequence([setup.seed, 2]).generate_state(count) >> 1
    return [setup.on_rows(np.flatnonzero(halves[seed]), int(starts[seed])) for seed in seeds]


def snapshot_steps(steps: int, count: int) -> list[int]:
    """Spaced geometrically, from a 64th of the training to before its end. Six double each time."""
    spaced = np.geomspace(steps / 64, steps, count + 1)[:-1].round().clip(1)
    return sorted({int(step) for step in spaced if step < steps})


def snapshot_of(run: RunState) -> dict[str, np.ndarray]:
    """The outputs and the members of the model that a run would keep if it ended here."""
    ended = copy.copy(run)
    ended.kept_variables = run.state.average or run.state.variables()
    ended.kept_seen = run.snapshot().arrays["seen"]
    return {"logits": all_logits(ended), "member": members(ended)}


def keep(run: RunState, pool: Pool) -> FleetModel:
    """A trained model's outputs, and all that can be measured without the others."""
    half = np.zeros(len(pool.rows.labels), bool)
    half[run.setup.rows] = True
    predictions = dataclasses.replace(predict_all(run), splits=pool.splits(half))
    stability, notes = measure_stability(run, predictions)
    declared = [Measure(*item) for item in run.declared["metrics"].items()]
    declared += [] if run.setup.phases[-1].fit else [Measure(STEP, run.kept["step"])]
    return FleetModel(
        logits=predictions.logits,
        half=half,
        member=predictions.member,
        measures=[*accuracy_measures(predictions, **pool.roles), *stability, *declared],
        notes=[*exposure_notes(run), *notes, *run.declared["notes"]],
        history=run.history,
        signals=query(run, predictions.logits),
    )
