"""ERM: empirical risk minimisation, the cross-entropy over all source domains."""

from jax import Array
from ml_collections import ConfigDict

from jaxdgp.methods.losses.classification import cross_entropy
from jaxdgp.methods.phases.phase import Batch, Phase, Step
from jaxdgp.methods.phases.shared import OPTIMISER_SPACE, SearchSpace
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    return ConfigDict()


def search_space() -> SearchSpace:
    return OPTIMISER_SPACE


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    def loss(step: Step, batch: Batch) -> Array:
        return cross_entropy(step.forward(batch.inputs).logits, batch.labels, batch.mask)

    return (Phase(loss=loss, pooled=True),)
