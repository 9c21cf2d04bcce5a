"""Random-Match: pulls together examples of one class, matched at random across domains.

Mahajan, Tople and Sharma, Domain Generalization using Causal Matching, 2021.
"""

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.errors import require_choice
from jaxdgp.methods.phases.fixed_matches import (
    MATCH_DEFAULTS,
    MATCH_SPACE,
    check_match_options,
    match_phase,
)
from jaxdgp.methods.phases.pairing import random_table
from jaxdgp.methods.phases.phase import Pairing, Phase
from jaxdgp.methods.phases.shared import SearchSpace
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    return ConfigDict({**MATCH_DEFAULTS, "matches": "fixed"})


def search_space() -> SearchSpace:
    return MATCH_SPACE


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    check_match_options(config, spec)
    require_choice("method.matches", config.matches, ("fixed", "redrawn", "with_replacement"))

    def refresh(pairing: Pairing) -> np.ndarray | None:
        # An epoch uses a table's row once, so a table an epoch is a new match at every use.
        if pairing.epoch > 0 and config.matches != "redrawn":
            return None
        replace = config.matches == "with_replacement"
        return random_table(pairing.sources, pairing.rng, replace=replace)

    return (match_phase(config, refresh),)
