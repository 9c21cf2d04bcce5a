"""CORAL: correlation alignment, equal means and covariances of the features in all sources.

Sun and Saenko, Deep CORAL: Correlation Alignment for Deep Domain Adaptation, 2016.
"""

from ml_collections import ConfigDict

from jaxdgp.errors import InputError, require_range
from jaxdgp.methods.losses.alignment import coral_penalty
from jaxdgp.methods.losses.classification import cross_entropy
from jaxdgp.methods.phases.phase import Batch, Loss, Phase, Step
from jaxdgp.methods.phases.shared import OPTIMISER_SPACE, SearchSpace, require_two_sources
from jaxdgp.types import Dataset, DataSpec


def default_config() -> ConfigDict:
    return ConfigDict({"penalty_weight": 1.0})


def search_space() -> SearchSpace:
    return {**OPTIMISER_SPACE, "method.penalty_weight": ("log_uniform", 0.1, 10.0)}


def check(config: ConfigDict, dataset: Dataset) -> None:
    if config.train.batch_size < 2:
        raise InputError("coral needs a train.batch_size of at least 2 for its covariances.")


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    require_two_sources(config, spec)
    require_range("method.penalty_weight", config.penalty_weight, 0)

    def loss(step: Step, batch: Batch) -> Loss:
        outputs = step.forward(batch.inputs)
        risk = cross_entropy(outputs.logits, batch.labels, batch.mask)
        penalty = coral_penalty(outputs.features, batch.mask)
        value = risk + step.numbers["penalty_weight"] * penalty
        return Loss(value, metrics={"cross_entropy": risk, "penalty": penalty})

    return (Phase(loss=loss, numbers={"penalty_weight": config.penalty_weight}),)
