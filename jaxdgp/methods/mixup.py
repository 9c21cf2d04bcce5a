"""Mixup: training on blends of examples from two source domains, and of their labels.

Zhang et al., mixup: Beyond Empirical Risk Minimization, 2018; across domains as in Yan et al.,
Improve Unsupervised Domain Adaptation with Mixup Training, 2020.
"""

from jax import Array
from ml_collections import ConfigDict

from jaxdgp.errors import require_positive
from jaxdgp.methods.losses.mixup import draw_mixture, mix, mixed_cross_entropy
from jaxdgp.methods.phases.phase import Batch, Phase, Step
from jaxdgp.methods.phases.shared import (
    OPTIMISER_SPACE,
    SearchSpace,
    require_two_domains_a_step,
    require_two_sources,
)
from jaxdgp.types import Dataset, DataSpec


def default_config() -> ConfigDict:
    return ConfigDict({"alpha": 0.2})


def search_space() -> SearchSpace:
    return {**OPTIMISER_SPACE, "method.alpha": ("log_uniform", 0.1, 10.0)}


def check(config: ConfigDict, dataset: Dataset) -> None:
    require_two_domains_a_step(config)


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    require_two_sources(config, spec)
    require_positive("method.alpha", config.alpha)

    def loss(step: Step, batch: Batch) -> Array:
        mixture = draw_mixture(step.key, batch.mask, step.numbers["alpha"])
        logits = step.forward(mix(batch.inputs, mixture)).logits
        return mixed_cross_entropy(logits, batch.labels, batch.mask, mixture)

    return (Phase(loss=loss, numbers={"alpha": config.alpha}),)
