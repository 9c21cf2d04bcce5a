"""Boosting: scikit-learn's gradient-boosted trees, on a table or on frozen features.

Friedman, Greedy Function Approximation: A Gradient Boosting Machine, 2001.
"""

from typing import Any

from ml_collections import ConfigDict

from jaxdgp.errors import require_positive, require_range
from jaxdgp.methods.baselines.fitting import TREES, estimator_phase, require_features
from jaxdgp.methods.baselines.parameters import from_boosting
from jaxdgp.methods.phases.phase import Phase
from jaxdgp.methods.phases.shared import SearchSpace
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    return ConfigDict(
        {"max_iter": 100, "learning_rate": 0.1, "max_leaf_nodes": 31, "min_samples_leaf": 20}
    )


def search_space() -> SearchSpace:
    return {
        "method.learning_rate": ("log_uniform", 0.01, 0.3),
        "method.max_leaf_nodes": ("choice", 4, 8, 16, 31, 63),
        "method.min_samples_leaf": ("choice", 5, 10, 20, 50, 100),
    }


def model(config: ConfigDict) -> dict[str, Any]:
    return TREES


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    require_features(config, spec)
    options = {key: config[key] for key in default_config()}
    require_range("method.max_leaf_nodes", config.max_leaf_nodes, 2)
    for key, value in options.items():
        require_positive(f"method.{key}", value)
    # Early stopping would set a tenth of the rows aside, and attacks would take them for members.
    options["early_stopping"] = False
    path = "ensemble.HistGradientBoostingClassifier"
    return (estimator_phase(path, options, from_boosting, spec),)
