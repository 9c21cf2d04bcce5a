"""CSD: common-specific decomposition, a head for each domain and a common one that predicts.

Piratla, Netrapalli and Sarawagi, Efficient Domain Generalization via Common-Specific Low-Rank
Decomposition, 2020.
"""

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from jaxdgp.errors import require_range
from jaxdgp.methods.losses.classification import cross_entropy
from jaxdgp.methods.losses.csd import orthogonality_penalty
from jaxdgp.methods.phases.phase import Batch, Initial, Loss, Phase, Start, Step
from jaxdgp.methods.phases.shared import OPTIMISER_SPACE, SearchSpace, require_two_sources
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    return ConfigDict({"specific_heads": 1})


def search_space() -> SearchSpace:
    return OPTIMISER_SPACE


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    require_two_sources(config, spec)
    require_range("method.specific_heads", config.specific_heads, 1)

    def init(start: Start) -> Initial:
        # Drawn on the host: each shape would otherwise be a compilation of its own.
        rng = np.random.default_rng(np.asarray(jax.random.key_data(start.key)))
        count, shape = config.specific_heads, start.model_params["head"]["kernel"].shape

        def normal(*shape: int, mean: float = 0.0, deviation: float = 0.1) -> np.ndarray:
            return rng.normal(mean, deviation, shape).astype(np.float32)

        common = {"kernel": normal(*shape), "bias": normal(spec.num_classes)}
        params = {
            "kernels": normal(count, *shape),
            "biases": normal(count, spec.num_classes),
            "embeddings": normal(spec.num_sources, count),
            "common_weight": normal(mean=0.1, deviation=1e-4),
        }
        return Initial(model_params={**start.model_params, "head": common}, params=params)

    def loss(step: Step, batch: Batch) -> Loss:
        outputs, params = step.forward(batch.inputs), step.params
        specific = jnp.einsum("rdf,kfc->rdkc", outputs.features, params["kernels"])
        mix = jnp.tanh(params["embeddings"])[batch.domains]
        mixed = jnp.tanh(params["common_weight"]) * outputs.logits
        mixed += jnp.sum(mix[..., None] * (specific + params["biases"]), 2)
        heads = jnp.concatenate([step.model_params["head"]["kernel"][None], params["kernels"]])
        parts = {
            "cross_entropy": cross_entropy(outputs.logits, batch.labels, batch.mask),
            "specific_cross_entropy": cross_entropy(mixed, batch.labels, batch.mask),
            "penalty": orthogonality_penalty(heads),
        }
        return Loss(jnp.asarray(sum(parts.values())), metrics=parts)

    return (Phase(loss=loss, init=init),)
