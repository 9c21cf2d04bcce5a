"""Gives a command that continues a choice's folder the keys that the first command set."""

from collections.abc import Mapping
from typing import Any

from jaxdgp import registry
from jaxdgp.config.given import changed, flatten, remembered, with_given
from jaxdgp.results.choice import FILE
from jaxdgp.storage import files, formats
from jaxdgp.workflows.choosing.candidates import ChoicePlan, make_plan, study_key
from jaxdgp.workflows.studies.config import get_study_config
from jaxdgp.workflows.studies.study import stored_config

# `ChoicePlan` sets these for each study by itself.
_OF_ONE_STUDY = ("run.attacks.", "run.data.targets")


def asked_before(folder: files.Path) -> dict[str, Any]:
    """The ``limit``, ``family`` and ``every_site`` of the last command in a folder."""
    return formats.read_record(folder / FILE) if files.kind_of(folder) == "choice" else {}


def continued_plan(
    overrides: Mapping[str, Any], folder: files.Path, family: str | None
) -> ChoicePlan:
    """The studies remember for themselves, but a final model that is still to come does not."""
    if not (stored := stored_config(folder / "sites")):
        return make_plan(overrides, family)
    before, given = asked_before(folder), set(map(study_key, overrides))
    usual = with_given(get_study_config(stored["base"], {"methods": stored["methods"]}), given)
    kept = changed(flatten(usual), remembered(usual, _of_the_command(stored, given)))
    if fleet := stored_config(folder / "leakage").get("fleet"):
        kept["fleet"] = fleet
    if before.get("every_site"):
        kept["run.data.sources"] = before["every_site"]
    family, scored = family or before.get("family"), tuple(stored["run"]["data"]["sources"])
    # Without `methods`, a candidate that cannot use the data is left out, and not refused.
    shared = {key: value for key, value in kept.items() if not key.startswith("per_method.")}
    plan = make_plan(shared | dict(overrides), family, scored)
    planned = {each.short_method for each in plan.candidates}
    if "methods" not in given and planned != set(map(registry.short_name, stored["methods"])):
        kept["methods"] = stored["methods"]
    return plan if kept == shared else make_plan(kept | dict(overrides), family, scored)


def _of_the_command(stored: Mapping[str, Any], given: set[str]) -> dict[str, Any]:
    """A study's config, less the keys that `choose` set itself."""
    keys = {
        key: value
        for key, value in flatten(stored).items()
        if key == study_key(key) and not key.startswith((*_OF_ONE_STUDY, "per_method."))
    }
    own = {} if "methods" in given else stored["per_method"]
    return {**keys, "name": stored["name"], "base": stored["base"], "per_method": own}
