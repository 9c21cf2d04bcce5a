"""Perfect-Match: pulls together the views of one base object in different domains.

Mahajan, Tople and Sharma, Domain Generalization using Causal Matching, 2021.
"""

import dataclasses

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.errors import InputError, require_range
from jaxdgp.methods.phases.fixed_matches import (
    MATCH_DEFAULTS,
    MATCH_SPACE,
    check_match_options,
    match_phase,
)
from jaxdgp.methods.phases.pairing import perfect_table
from jaxdgp.methods.phases.phase import Pairing, Phase
from jaxdgp.methods.phases.shared import SearchSpace
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    return ConfigDict({**MATCH_DEFAULTS, "perfect_fraction": 1.0})


def search_space() -> SearchSpace:
    return MATCH_SPACE


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    check_match_options(config, spec)
    require_range("method.perfect_fraction", config.perfect_fraction, 0, 1)
    if not spec.has_objects:
        raise InputError(
            "perfect_match pairs the views of one object in different domains, and no object of "
            "this data is in two source domains. Name the column of objects in data.object, or "
            "use matchdg or hybrid, which learn their matches."
        )

    def refresh(pairing: Pairing) -> np.ndarray | None:
        if pairing.epoch > 0:
            return None
        return perfect_table(pairing.sources, pairing.rng, config.perfect_fraction)

    phase = match_phase(config, refresh)
    # Declared as a number, so that runs of different fractions share one compilation.
    numbers = {**phase.numbers, "perfect_fraction": config.perfect_fraction}
    return (dataclasses.replace(phase, numbers=numbers),)
