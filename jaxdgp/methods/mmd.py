"""MMD: maximum mean discrepancy, features that no Gaussian kernel tells apart by domain.

Li, Pan, Wang and Kot, Domain Generalization with Adversarial Feature Learning, 2018, without its
autoencoder, as DomainBed has it.
"""

from ml_collections import ConfigDict

from jaxdgp.errors import require_range
from jaxdgp.methods.losses.alignment import mmd_penalty
from jaxdgp.methods.losses.classification import cross_entropy
from jaxdgp.methods.phases.phase import Batch, Loss, Phase, Step
from jaxdgp.methods.phases.shared import OPTIMISER_SPACE, SearchSpace, require_two_sources
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    return ConfigDict({"penalty_weight": 1.0})


def search_space() -> SearchSpace:
    return {**OPTIMISER_SPACE, "method.penalty_weight": ("log_uniform", 0.1, 10.0)}


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    require_two_sources(config, spec)
    require_range("method.penalty_weight", config.penalty_weight, 0)

    def loss(step: Step, batch: Batch) -> Loss:
        outputs = step.forward(batch.inputs)
        risk = cross_entropy(outputs.logits, batch.labels, batch.mask)
        penalty = mmd_penalty(outputs.features, batch.mask)
        # At full weight from the start, a new network's small features collapse to one point,
        # where the penalty is zero, and never learn.
        value = risk + step.numbers["penalty_weight"] * step.progress * penalty
        return Loss(value, metrics={"cross_entropy": risk, "penalty": penalty})

    return (Phase(loss=loss, numbers={"penalty_weight": config.penalty_weight}),)
