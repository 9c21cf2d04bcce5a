"""Hybrid: MatchDG, with each image's own augmentation as a perfect match.

Mahajan, Tople and Sharma, Domain Generalization using Causal Matching, 2021.
"""

import dataclasses

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from jaxdgp.data.transforms.images import augment
from jaxdgp.errors import InputError, require_range
from jaxdgp.methods import matchdg
from jaxdgp.methods.losses.classification import masked_mean
from jaxdgp.methods.phases.phase import Batch, Loss, Phase, Step
from jaxdgp.methods.phases.shared import SearchSpace
from jaxdgp.types import DataSpec

AUGMENTS = True


def default_config() -> ConfigDict:
    config = matchdg.default_config()
    config.augment_weight = 0.1
    return config


def search_space() -> SearchSpace:
    return {**matchdg.search_space(), "method.augment_weight": ("log_uniform", 0.01, 1.0)}


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    if spec.image is None:
        raise InputError("hybrid crops and mirrors images, and this data is a table. Use matchdg.")
    require_range("method.augment_weight", config.augment_weight, 0)
    flip = spec.image.flip
    match, classify = matchdg.build(config, spec)

    def loss(step: Step, batch: Batch) -> Loss:
        slots = len(batch.domains)
        plain = slice(slots // 2, slots)
        views = augment(step.key, batch.inputs[:, plain], flip=flip)
        outputs = step.forward(jnp.concatenate([batch.inputs, views], 1))
        originals = jax.tree.map(lambda array: array[:, :slots], outputs)
        matched = matchdg.matched_loss(step, batch, originals, config.layer)
        layer = getattr(outputs, config.layer)
        distances = jnp.sum((layer[:, plain] - layer[:, slots:]) ** 2, -1)
        penalty = masked_mean(distances, batch.mask[:, plain])
        value = matched.value + step.numbers["augment_weight"] * penalty
        return Loss(value, metrics={**matched.metrics, "augment_penalty": penalty})

    numbers = {**classify.numbers, "augment_weight": config.augment_weight}
    return match, dataclasses.replace(classify, loss=loss, numbers=numbers)
