"""Measures a trained run, with no folder."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jaxdgp.evaluation.accuracy import accuracy_measures
from jaxdgp.evaluation.leakage import evaluate_leakage
from jaxdgp.evaluation.networks import network_measures
from jaxdgp.evaluation.stability import stability_measures
from jaxdgp.results.curves import Curve
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.run_state import RunState
from jaxdgp.training.runtime import hosts
from jaxdgp.types import Measure, Predictions, References
from jaxdgp.workflows.runs.notes import exposure_notes, setting_notes
from jaxdgp.workflows.runs.outputs import matches_of, predict_all
from jaxdgp.workflows.runs.queries import query
from jaxdgp.workflows.runs.references import references_in_memory
from jaxdgp.workflows.runs.sensitivity import sensitivity_measures


class Evaluation(NamedTuple):
    """A model's outputs on every row, the rows of ``results.csv``, and what a reader must know."""

    predictions: Predictions
    measures: list[Measure]
    notes: list[str]
    curves: Mapping[str, Curve] = {}


def evaluate(
    run: RunState,
    attack: bool = True,
    references: Callable[[RunSetup], References | None] = references_in_memory,
) -> Evaluation:
    """Accuracy, stability and leakage of the model that a run kept. Every host must call it.

    Args:
      attack: False leaves out the attacks, and the extra models that they need.
      references: trains the reference models that the run's config asks for.
    """
    setup = run.setup
    dataset, config = setup.dataset, setup.config
    roles: dict[str, Any] = {
        "sources": dataset.sources,
        "targets": dataset.targets,
        "target_objects": dataset.target_objects,
    }
    predictions = predict_all(run)
    matches = matches_of(run, predictions)
    (stability,), notes = stability_measures([matches]), matches.notes
    declared = [Measure(*item) for item in run.declared["metrics"].items()]
    measures = [*accuracy_measures(predictions, **roles), *stability, *declared]
    notes = [*dataset.notes, *exposure_notes(run), *notes, *run.declared["notes"]]
    notes += setting_notes(setup)
    if not attack:
        return Evaluation(predictions, measures, notes)
    others = references(setup)
    if config.attacks.reference_models:
        predictions = dataclasses.replace(predictions, signals=query(run, predictions.logits))
    sensitivity, caveats = sensitivity_measures(run)

    curves: dict[str, Curve] = {}  # Only the leader has them, and only the leader writes.

    def attack_it() -> tuple[list[Measure], list[str]]:
        delta = run.declared["metrics"].get("privacy/delta", 0.0)
        leakage = evaluate_leakage(
            predictions, config.attacks, seed=config.seed, references=others, delta=delta, **roles
        )
        curves.update(leakage.memorisation_curves)
        return [*leakage.measures, *network_measures(dataset, predictions, leakage)], leakage.notes

    leakage, privacy_notes = hosts.from_leader(attack_it)
    measures += [*sensitivity, *(Measure(*each) for each in leakage)]
    return Evaluation(predictions, measures, [*notes, *caveats, *privacy_notes], curves)
