"""Logistic regression: scikit-learn's, on a table or on frozen features."""

from typing import Any

from ml_collections import ConfigDict

from jaxdgp.errors import require_positive
from jaxdgp.methods.baselines.fitting import estimator_phase, require_features
from jaxdgp.methods.baselines.parameters import from_logistic
from jaxdgp.methods.phases.phase import Phase
from jaxdgp.methods.phases.shared import SearchSpace
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    return ConfigDict({"C": 1.0, "max_iter": 1000})


def search_space() -> SearchSpace:
    return {"method.C": ("log_uniform", 1e-3, 100.0)}


def model(config: ConfigDict) -> dict[str, Any]:
    return {"name": "linear"}


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    require_features(config, spec)
    options = {key: config[key] for key in default_config()}
    for key, value in options.items():
        require_positive(f"method.{key}", value)
    return (estimator_phase("linear_model.LogisticRegression", options, from_logistic, spec),)
