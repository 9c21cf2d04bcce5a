"""SD: spectral decoupling keeps logits small, so that one strong feature starves no other.

Pezeshki et al., Gradient Starvation: A Learning Proclivity in Neural Networks, 2021.
"""

from ml_collections import ConfigDict

from jaxdgp.errors import require_range
from jaxdgp.methods.losses.classification import cross_entropy, logit_penalty
from jaxdgp.methods.phases.phase import Batch, Loss, Phase, Step
from jaxdgp.methods.phases.shared import OPTIMISER_SPACE, SearchSpace
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    return ConfigDict({"penalty_weight": 0.1})


def search_space() -> SearchSpace:
    return {**OPTIMISER_SPACE, "method.penalty_weight": ("log_uniform", 1e-5, 0.1)}


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    require_range("method.penalty_weight", config.penalty_weight, 0)

    def loss(step: Step, batch: Batch) -> Loss:
        logits = step.forward(batch.inputs).logits
        risk = cross_entropy(logits, batch.labels, batch.mask)
        penalty = logit_penalty(logits, batch.mask)
        value = risk + step.numbers["penalty_weight"] * penalty
        return Loss(value, metrics={"cross_entropy": risk, "penalty": penalty})

    return (Phase(loss=loss, numbers={"penalty_weight": config.penalty_weight}, pooled=True),)
