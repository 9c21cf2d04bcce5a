"""What all private methods share: their options, units, secret and a table's encoding."""

from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxdgp.errors import InputError, require_choice, require_positive
from jaxdgp.methods.dp.budget import Budget
from jaxdgp.methods.dp.encoding import table_encoding
from jaxdgp.methods.dp.poisson import Units, find_units
from jaxdgp.methods.phases.phase import Sources, Start
from jaxdgp.seeding import generator
from jaxdgp.types import Dataset, DataSpec

EPSILON, _DELTA = 8.0, 1e-5


def options() -> dict[str, Any]:
    return {
        "epsilon": EPSILON,
        # By default 1e-5, or half of one in the number of units if that is less.
        "delta": placeholder(float),
        # "largest" is the patient, else the object, else a row with its copies. Or "row".
        "unit": "largest",
        # False draws the noise from `seed`: repeatable, and with no guarantee.
        "secret_noise": True,
    }


def check_options(config: ConfigDict) -> None:
    require_positive("method.epsilon", config.epsilon)
    if config.delta is not None and not 0 < config.delta < 1:
        raise InputError(f"method.delta must lie between 0 and 1, not {config.delta}.")
    require_choice("method.unit", config.unit, ("largest", "row"))


def check_window(config: ConfigDict, dataset: Dataset) -> None:
    if (window := dataset.encoding.get("window")) and window["span"] and not window["forced"]:
        raise InputError(
            "The window of these scans was chosen from their values, which epsilon would not "
            f"cover. For {config.name}, name one, as data.window=40,400."
        )


def delta_for(config: ConfigDict, units: Units) -> float:
    """A delta of one in the number of units would allow one of them to be published whole."""
    return config.delta or min(_DELTA, 0.5 / units.count)


def protected_units(config: ConfigDict, sources: Sources, width: int = 1) -> Units:
    units = find_units(sources, width, by_row=config.unit == "row")
    if units.name == "distinct row" and sources.copies and sources.copies().may_coincide:
        raise InputError(
            f"{len(units.codes) - units.count:,} training rows equal another, in a table where "
            f"different people could well coincide, so {config.name} cannot tell whom to protect. "
            "Name each row's person with data.group or, if every row is another person, set "
            "method.unit=row."
        )
    return units


def noise_generator(config: ConfigDict, start: Start, purpose: str) -> np.random.Generator:
    public = int.from_bytes(np.asarray(jax.random.key_data(start.key)).tobytes())
    return generator(start.secret if config.secret_noise else public, purpose)


def column_count(start: Start) -> int:
    """Of a table whose encoding is to be fitted, else 0."""
    table = start.columns
    return table.numbers.shape[1] + len(table.categories) if table else 0


def fit_encoding(
    start: Start, units: Units, budget: Budget, spec: DataSpec, rng: np.random.Generator
) -> dict[str, Any] | None:
    """None for frozen features and images, which need none."""
    if start.columns is None:
        return None
    table, (width,) = start.columns.take(units.one_row_each(rng)), spec.stored_shape
    return table_encoding(
        table, start.encoding, width, mu=budget.encoding_mu, delta=budget.encoding_delta, rng=rng
    )
