"""Majority: the classes' frequencies in the training rows, whatever the input."""

from typing import Any

from ml_collections import ConfigDict

from jaxdgp.methods.baselines.fitting import TREES, estimator_phase
from jaxdgp.methods.baselines.parameters import from_majority
from jaxdgp.methods.phases.phase import Phase
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    return ConfigDict()


def model(config: ConfigDict) -> dict[str, Any]:
    return TREES


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    return (estimator_phase("dummy.DummyClassifier", {}, from_majority, spec, reads_inputs=False),)
