"""Random forest: scikit-learn's, on a table or on frozen features.

Breiman, Random Forests, 2001.
"""

from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxdgp.errors import require_positive
from jaxdgp.methods.baselines.fitting import TREES, estimator_phase, require_features
from jaxdgp.methods.baselines.parameters import from_forest
from jaxdgp.methods.phases.phase import Phase
from jaxdgp.methods.phases.shared import SearchSpace
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    return ConfigDict({"n_estimators": 100, "max_depth": placeholder(int), "min_samples_leaf": 1})


def search_space() -> SearchSpace:
    return {"method.min_samples_leaf": ("choice", 1, 2, 5, 10, 20, 50)}


def model(config: ConfigDict) -> dict[str, Any]:
    return TREES


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    require_features(config, spec)
    options = {key: config[key] for key in default_config() if config[key] is not None}
    for key, value in options.items():
        require_positive(f"method.{key}", value)
    options["n_jobs"] = -1
    return (estimator_phase("ensemble.RandomForestClassifier", options, from_forest, spec),)
