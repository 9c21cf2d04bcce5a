"""Gives a command that continues a choice's folder the keys that the first command set."""

from collections.abc import Mapping
from typing import Any

from jaxdgp import registry
from jaxdgp.config.given import changed, flatten, remembered
from jaxdgp.storage import files
from jaxdgp.workflows.choosing.candidates import ChoicePlan, make_plan
from jaxdgp.workflows.studies.config import get_study_config
from jaxdgp.workflows.studies.study import stored_config

# `ChoicePlan` sets these for each study by itself.
_OF_ONE_STUDY = ("run.attacks.", "run.data.targets", "variants", "default_methods", "leave_one_out")


def continued_plan(overrides: Mapping[str, Any], folder: files.Path) -> ChoicePlan:
    """The studies remember for themselves, but a final model that is still to come does not."""
    if not (stored := stored_config(folder / "sites")):
        return make_plan(overrides)
    given = {key.removeprefix("run.") for key in overrides}
    usual = get_study_config(stored["base"], {"methods": stored["methods"]})
    kept = changed(flatten(usual), remembered(usual, stored))
    kept["fleet"] = stored_config(folder / "leakage").get("fleet")
    kept = {
        key: value
        for key, value in kept.items()
        if value is not None
        and not key.startswith(_OF_ONE_STUDY)
        and not (key.startswith("per_method.") and "methods" in given)
        and key.removeprefix("run.") not in given
        and not (key.endswith((".epochs", ".steps")) and given & {"train.epochs", "train.steps"})
    }
    # Without `methods`, a candidate that cannot use the data is left out, and not refused.
    shared = {key: value for key, value in kept.items() if not key.startswith("per_method.")}
    plan = make_plan(shared | dict(overrides))
    planned = {each.short_method for each in plan.candidates}
    if "methods" not in given and planned != set(map(registry.short_name, stored["methods"])):
        kept["methods"] = stored["methods"]
    return plan if kept == shared else make_plan(kept | dict(overrides))
