"""Trains a fleet's models, and takes from each what the fleet keeps."""

import copy
import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from jaxdgp.evaluation.accuracy import accuracy_measures
from jaxdgp.evaluation.fleets.fleet import FleetModel, Pool
from jaxdgp.evaluation.references import reference_members
from jaxdgp.evaluation.stability import Matches, stability_measures
from jaxdgp.results.metrics import STEP
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState
from jaxdgp.types import Measure, Predictions
from jaxdgp.workflows.runs.notes import exposure_notes
from jaxdgp.workflows.runs.outputs import matches_of, predict_together
from jaxdgp.workflows.runs.queries import query


def model_setups(setup: RunSetup, seeds: Iterable[int]) -> list[RunSetup]:
    """A setup for each of some models. It depends on the model's index, not on the fleet's size."""
    seeds = list(seeds)
    count = max([1, *seeds]) + 1
    halves = reference_members(setup.original, count, setup.config.data.seed)
    starts = np.random.SeedSequence([setup.seed, 2]).generate_state(count) >> 1
    return setup.on_halves(halves[seeds], starts[seeds].tolist(), halves.max(0))


def snapshot_steps(steps: int, count: int) -> list[int]:
    """Spaced geometrically, from a 64th of the training to before its end. Six double each time."""
    spaced = np.geomspace(steps / 64, steps, count + 1)[:-1].round().clip(1)
    return sorted({int(step) for step in spaced if step < steps})


def snapshots_of(runs: Sequence[RunState]) -> list[dict[str, np.ndarray]]:
    """The outputs and the members of the models that runs would keep if they ended here."""
    ended = [copy.copy(run) for run in runs]
    for run in ended:
        run.kept_variables = run.state.average or run.state.variables()
        run.kept_seen = run.seen
    return [{"logits": each.logits, "member": each.member} for each in predict_together(ended)]


def keep(runs: Sequence[RunState], pool: Pool) -> list[FleetModel]:
    """Trained models' outputs, and all that can be measured of each without the others."""
    halves = [np.bincount(run.setup.rows, minlength=len(pool.rows.labels)) > 0 for run in runs]
    outputs = [
        dataclasses.replace(each, splits=pool.splits(half))
        for each, half in zip(predict_together(runs), halves, strict=True)
    ]
    matches = [matches_of(*each) for each in zip(runs, outputs, strict=True)]
    every = zip(runs, halves, outputs, stability_measures(matches), matches, strict=True)
    return [_model(pool, *each) for each in every]


def _model(
    pool: Pool,
    run: RunState,
    half: np.ndarray,
    predictions: Predictions,
    stability: Sequence[Measure],
    matches: Matches,
) -> FleetModel:
    declared = [Measure(*item) for item in run.declared["metrics"].items()]
    declared += [] if run.setup.phases[-1].fit else [Measure(STEP, run.kept["step"])]
    return FleetModel(
        logits=predictions.logits,
        half=half,
        member=predictions.member,
        measures=[*accuracy_measures(predictions, **pool.roles), *stability, *declared],
        notes=[*exposure_notes(run), *matches.notes, *run.declared["notes"]],
        history=run.history,
        signals=query(run, predictions.logits),
    )
