"""MIRO: fine-tuning that keeps each stage's features close to the pretrained model's.

Cha, Lee, Park and Chun, Domain Generalization by Mutual-Information Regularization with
Pre-trained Models, 2022.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.errors import InputError, require_range
from jaxdgp.methods.losses.classification import cross_entropy
from jaxdgp.methods.losses.miro import miro_penalty
from jaxdgp.methods.phases.phase import Batch, Initial, Loss, Phase, Start, Step
from jaxdgp.methods.phases.shared import OPTIMISER_SPACE, SearchSpace
from jaxdgp.types import Dataset, DataSpec

_FIRST_VARIANCE, _LEAST_VARIANCE = 0.1, 1e-5
# The authors train the variances at ten times the model's rate. Under Adam, so does this factor.
_SPEED = 10


def default_config() -> ConfigDict:
    return ConfigDict({"penalty_weight": 0.1})


def search_space() -> SearchSpace:
    return {**OPTIMISER_SPACE, "method.penalty_weight": ("log_uniform", 0.001, 1.0)}


def check(config: ConfigDict, dataset: Dataset) -> None:
    if config.model.pretrained is None or config.model.freeze == "backbone":
        raise InputError(
            "miro keeps a backbone that trains close to its pretrained weights. It needs "
            "model.pretrained, and model.freeze=norm or none, as in --config=pacs:miro."
        )


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    require_range("method.penalty_weight", config.penalty_weight, 0)

    def init(start: Start) -> Initial:
        offsets = tuple(np.zeros(width, np.float32) for width in start.stage_widths())
        return Initial(params=offsets, state=start.model_params)

    def loss(step: Step, batch: Batch) -> Loss:
        assert step.stages is not None
        outputs, stages = step.stages(batch.inputs)
        _, pretrained = step.stages(batch.inputs, params=step.state)
        risk = cross_entropy(outputs.logits, batch.labels, batch.mask)
        layers = zip(stages, pretrained, map(_variances, step.params), strict=True)
        penalty = jnp.asarray(sum(miro_penalty(*layer, batch.mask) for layer in layers))
        value = risk + step.numbers["penalty_weight"] * penalty
        return Loss(value, metrics={"cross_entropy": risk, "penalty": penalty})

    numbers = {"penalty_weight": config.penalty_weight}
    return (Phase(loss=loss, init=init, numbers=numbers, pooled=True),)


def _variances(offsets: Array) -> Array:
    first = np.log(np.expm1(_FIRST_VARIANCE - _LEAST_VARIANCE))
    return jax.nn.softplus(first + _SPEED * offsets) + _LEAST_VARIANCE
