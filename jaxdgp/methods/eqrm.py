"""EQRM: empirical quantile risk minimisation, a low risk in most of the domains that may come.

Eastwood et al., Probable Domain Generalization via Quantile Risk Minimization, 2022.
"""

import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.errors import require_positive, require_range
from jaxdgp.methods.losses.classification import cross_entropy
from jaxdgp.methods.losses.quantile import risk_quantile
from jaxdgp.methods.phases.delay import penalty_started, penalty_starts
from jaxdgp.methods.phases.phase import Batch, Loss, Phase, Step
from jaxdgp.methods.phases.shared import (
    OPTIMISER_SPACE,
    SearchSpace,
    require_two_domains_a_step,
    require_two_sources,
)
from jaxdgp.types import Dataset, DataSpec


def default_config() -> ConfigDict:
    # At step 2,500 of 5,000, DomainBed lowers the learning rate from 5e-5 to 1e-6.
    return ConfigDict({"quantile": 0.75, "penalty_start_step": 0.5, "rate_factor": 0.02})


def search_space() -> SearchSpace:
    return {
        **OPTIMISER_SPACE,
        "method.quantile": ("uniform", 0.5, 0.99),
        "method.penalty_start_step": ("log_uniform", 0.063, 0.63),
        "method.rate_factor": ("log_uniform", 0.002, 0.2),
    }


def check(config: ConfigDict, dataset: Dataset) -> None:
    require_two_domains_a_step(config)


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    require_two_sources(config, spec)
    require_range("method.quantile", config.quantile, 0.0001, 0.9999)
    require_range("method.penalty_start_step", config.penalty_start_step, 0)
    require_positive("method.rate_factor", config.rate_factor)

    def loss(step: Step, batch: Batch) -> Loss:
        logits = step.forward(batch.inputs).logits
        risk = cross_entropy(logits, batch.labels, batch.mask)
        risks = cross_entropy(logits, batch.labels, batch.mask, 0)
        quantile = risk_quantile(risks, batch.mask.any(0), step.numbers["quantile"])
        value = jnp.where(penalty_started(step), quantile, risk)
        return Loss(value, metrics={"cross_entropy": risk, "risk_quantile": quantile})

    def rate_factor(step: Step) -> Array:
        return jnp.where(penalty_started(step), step.numbers["rate_factor"], 1.0)

    numbers = {key: config[key] for key in default_config()}
    return (Phase(loss=loss, numbers=numbers, restart=penalty_starts, rate_factor=rate_factor),)
