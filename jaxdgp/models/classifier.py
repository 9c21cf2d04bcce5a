"""A backbone and a linear head: the one shape of model that training and prediction know."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.errors import InputError, require_choice
from jaxdgp.models import ops
from jaxdgp.models.layers import Dense
from jaxdgp.types import DataSpec


class Outputs(NamedTuple):
    """A model's ``features`` ``[..., width]`` and ``logits`` ``[..., classes]``, both float32."""

    features: Array
    logits: Array


class Classifier(nn.Module):
    """Any backbone under a float32 linear head."""

    backbone: nn.Module
    num_classes: int

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Outputs:
        features = self.backbone(x, train).astype(jnp.float32)
        return Outputs(features, Dense(self.num_classes, name="head")(features))


def build_model(config: ConfigDict, spec: DataSpec) -> Classifier:
    """The model that the ``model`` section describes. Every check on it happens here."""
    require_choice("model.dtype", config.dtype, ("float32", "bfloat16"))
    backbone = registry.load("model", config.name).build(config, spec)
    if not isinstance(backbone, nn.Module):
        raise InputError(
            f"build() of the model '{config.name}' must return a flax.linen.Module, "
            f"not {type(backbone).__name__}; see docs/extending.md."
        )
    return Classifier(backbone, spec.num_classes)


def init_variables(
    model: Classifier, config: ConfigDict, spec: DataSpec, key: Array
) -> dict[str, Any]:
    """A new model's ``params`` and, if it has any, ``batch_stats``."""
    example = jax.ShapeDtypeStruct((1, *spec.input_shape), jnp.float32)
    variables = model.lazy_init(key, example, False)
    return jax.device_put(dict(variables))


def loops_well(config: ConfigDict, spec: DataSpec) -> bool:
    """Whether a step is as fast inside a `jax.lax` loop, or under `jax.vmap`, as on its own."""
    return ops.path() == "accelerator" or config.name in ("auto", "mlp", "lenet")
