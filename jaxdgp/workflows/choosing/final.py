"""The model that ships: trained on all rows, and so with none to validate on."""

import statistics
from typing import Any

from ml_collections import ConfigDict

from jaxdgp.data.load import load_dataset
from jaxdgp.results.metrics import THRESHOLD
from jaxdgp.results.study import StudyRun
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.workflows.choosing.candidates import ChoicePlan, PlannedCandidate

_ALL_ROWS = {
    "data.val_fraction": 0.0,
    "data.test_fraction": 0.0,
    "train.keep": "last",
    "attacks.steps": 0,
    "attacks.reference_models": 0,
}


def final_config(
    plan: ChoicePlan, candidate: PlannedCandidate, stand_ins: list[StudyRun], is_private: bool
) -> tuple[ConfigDict, dict[str, Any]]:
    """Its config, and the keys in it that are its stand-ins' medians.

    A private model takes none, since no noise hid the records that they were trained on.
    """
    config = plan.run_config(candidate, plan.on_every_site)
    phase = RunSetup(config, load_dataset(config.data)).phases[-1]
    chooses = phase.loss is not None and phase.select != "last"
    if chooses and (callable(phase.select) or phase.epochs or phase.steps):
        # No length stands for such a rule, so it keeps its validation rows, and can be audited.
        references = plan.run.get("attacks.reference_models", plan.fleet)
        keys = {**plan.on_every_site, "attacks.reference_models": references}
        return plan.run_config(candidate, keys), {}
    taken: dict[str, Any] = {}
    if chooses and not is_private:
        unit = "step" if config.train.steps or config.train.validate_every else "epoch"
        kept = [run.record["kept"][unit] for run in stand_ins]
        taken[f"train.{unit}s"] = statistics.median_high(kept)
    if not is_private and all(THRESHOLD in run.values for run in stand_ins):
        thresholds = [run.values[THRESHOLD].value for run in stand_ins]
        taken["train.threshold"] = statistics.median(thresholds)
    return plan.run_config(candidate, plan.on_every_site | _ALL_ROWS | taken), taken
