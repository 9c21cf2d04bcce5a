"""Refuses values of a study's own keys that cannot work."""

import math

from ml_collections import ConfigDict

from jaxdgp.config.given import flatten
from jaxdgp.errors import InputError, require_choice, require_range
from jaxdgp.workflows.studies.selection import RULES

# With one pair alone, no model would have a reference.
_SMALLEST_FLEET = 4
_MOST_SNAPSHOTS = 32


def check_fleet(config: ConfigDict) -> None:
    require_range("snapshots", config.snapshots, 0, _MOST_SNAPSHOTS)
    for budget in config.budgets:
        if not isinstance(budget, float) or not 0 < budget < 1:
            raise InputError(
                f"budgets takes shares of the members between 0 and 1, not {budget}. 2% is 0.02."
            )
    if config.snapshots and not config.fleet:
        raise InputError("snapshots are taken of a fleet's models. Add --config.fleet=16.")
    if not config.fleet:
        return
    if config.fleet < _SMALLEST_FLEET or config.fleet % 2:
        raise InputError(
            f"fleet must be an even number of at least {_SMALLEST_FLEET}, not {config.fleet}: "
            "models come in pairs, and each is attacked with the other pairs. 16 is a good start."
        )
    if config.search.trials:
        raise InputError(
            "A fleet cannot be searched. Run the search in a study of its own, and give the fleet "
            "its folder, as --config.tuned_by=FOLDER."
        )


def check_fleet_run(config: ConfigDict) -> None:
    """``config`` is that of one fleet's models."""
    if config.attacks.reference_models:
        raise InputError(
            "A fleet's models are each other's references, so attacks.reference_models must be 0. "
            "For more references, make the fleet larger."
        )
    if config.attacks.neighbours:
        raise InputError(
            "A fleet does not estimate sensitivity. Set attacks.neighbours=0, or use seeds."
        )


def check_margins(margins: ConfigDict) -> None:
    for key in ("accuracy", "auc"):
        if not 0 <= margins[key] < 1:
            raise InputError(
                f"margins.{key} is a difference of fractions, at least 0 and under 1, not "
                f"{margins[key]}. One point is 0.01."
            )
    for key in ("tpr", "mean_rank"):
        if not 1 <= margins[key] < math.inf:
            raise InputError(
                f"margins.{key} is a ratio of at least 1, not {margins[key]}. A tenth more is 1.1."
            )


def check_search(config: ConfigDict, default: ConfigDict) -> None:
    require_choice("selection", config.selection, RULES)
    require_range("search.trials", config.search.trials, 0)
    require_range("search.seed", config.search.seed, 0)
    if config.search.trials and config.tuned_by:
        raise InputError("tuned_by takes the place of a search. Set search.trials=0.")
    if not config.search.trials:
        values, defaults = flatten(config), flatten(default)
        del defaults["search.default_space"]
        if config.tuned_by:
            del defaults["search.fixed"]
        for key in defaults:
            if key.startswith(("search.", "selection")) and values[key] != defaults[key]:
                raise InputError(f"{key} has no effect without a search. Set search.trials.")
