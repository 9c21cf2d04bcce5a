"""LDA: linear discriminant analysis in closed form, on a table or on frozen features.

Fisher, The Use of Multiple Measurements in Taxonomic Problems, 1936. The scatter of each class's
means across domains joins the covariance, so that the model leans on what stays the same.
"""

from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from scipy import optimize, special

from jaxdgp.methods.baselines import discriminant
from jaxdgp.methods.dp.poisson import find_units
from jaxdgp.methods.phases.phase import Initial, Phase, Start
from jaxdgp.methods.phases.shared import SearchSpace
from jaxdgp.types import DataSpec

_FOLDS = 5


def default_config() -> ConfigDict:
    return ConfigDict({"shrinkage": 1.0, "domain_weight": 3.0})


def search_space() -> SearchSpace:
    return {
        "method.shrinkage": ("log_uniform", 0.03, 10.0),
        "method.domain_weight": ("log_uniform", 0.3, 30.0),
    }


def model(config: ConfigDict) -> dict[str, Any]:
    return discriminant.MODEL


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    discriminant.check_options(config, spec)
    shape, (width,) = (spec.num_sources, spec.num_classes), spec.stored_shape

    def fit(start: Start) -> Initial:
        inputs, labels, domains = start.inputs(), start.sources.labels, start.sources.domains

        def sums_of(rows: np.ndarray) -> discriminant.Sums:
            weights = np.ones(len(rows))
            return discriminant.add_up(inputs[rows], labels[rows], domains[rows], weights, shape)

        units = find_units(start.sources, 1, by_row=False)
        folds = np.random.default_rng(0).permutation(units.count)[units.codes] % _FOLDS
        whole, scores = sums_of(np.arange(len(labels))), np.zeros((len(labels), shape[1]))
        # The model is too sure of its own rows, so each is scored by one that has not seen it.
        for rows in (np.flatnonzero(folds == fold) for fold in np.unique(folds)):
            others = jax.tree.map(np.subtract, whole, sums_of(rows))
            scores[rows] = discriminant.solve(config, others, width).scores(inputs[rows])
        found = discriminant.solve(config, whole, width)
        return Initial(model_params=found.head(*_calibration(scores, labels, found.prior)))

    return (Phase(fit=fit),)


def _calibration(
    scores: np.ndarray, labels: np.ndarray, prior: np.ndarray
) -> tuple[float, np.ndarray]:
    """The likeliest factor and shifts. Few rows leave them near 1 and the classes' frequencies."""
    truth = np.eye(len(prior))[labels]

    def loss(guess: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = np.exp(guess[0]) * scores
        logs = special.log_softmax(scaled + prior + guess[1:], 1)
        errors = np.exp(logs) - truth
        slopes = np.append(np.sum(errors * scaled), errors.sum(0))
        return guess @ guess / 2 - np.sum(truth * logs), guess + slopes

    best = optimize.minimize(loss, np.zeros(1 + len(prior)), jac=True, method="L-BFGS-B").x
    return float(np.exp(best[0])), prior + best[1:]
