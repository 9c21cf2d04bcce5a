"""Associational: of a Bayesian network, ERM on all other nodes, causes or not.

Tople, Sharma and Nori, Alleviating Privacy Attacks via Causal Learning, 2020.
"""

from ml_collections import ConfigDict

from jaxdgp.errors import InputError
from jaxdgp.methods import erm
from jaxdgp.methods.phases.phase import Phase
from jaxdgp.methods.phases.shared import OPTIMISER_SPACE, SearchSpace
from jaxdgp.types import Dataset, DataSpec


def default_config() -> ConfigDict:
    return ConfigDict()


def search_space() -> SearchSpace:
    return OPTIMISER_SPACE


def check(config: ConfigDict, dataset: Dataset) -> None:
    if config.model.name == "count_table":
        raise InputError("Only the method causal can fill a count_table. Use model.name=mlp.")


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    return erm.build(config, spec)
