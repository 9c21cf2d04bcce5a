"""A backbone and a linear head: the one shape of model that training and prediction know."""

import functools
import logging
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.errors import InputError, require_choice
from jaxdgp.nn import pretrained
from jaxdgp.nn.layers import Dense
from jaxdgp.types import DataSpec

_LOG = logging.getLogger(__name__)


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
    model = Classifier(backbone, spec.num_classes)
    if config.pretrained is not None:
        _check_pretrained(model, config, spec)
    return model


def _check_pretrained(model: Classifier, config: ConfigDict, spec: DataSpec) -> None:
    if not hasattr(model.backbone, "torchvision_head"):
        raise InputError(
            f"model.pretrained is for resnet18 and densenet121, not {config.name}. "
            "Choose one of them, or set model.pretrained=None."
        )
    if spec.input_shape[-1] not in (1, 3):
        raise InputError(
            f"Pretrained weights take grey or RGB images, and these have {spec.input_shape[-1]} "
            "channels. Set model.pretrained=None."
        )
    file = pretrained.find_weights(config.pretrained)
    _check_fit(model, spec.input_shape, file, file.stat().st_mtime_ns)


@functools.lru_cache(maxsize=8)  # A study asks once for each of its runs.
def _check_fit(model: Classifier, shape: tuple[int, ...], file: Path, version: int) -> None:
    shapes = jax.eval_shape(lambda: model.init(jax.random.key(0), jnp.zeros((1, *shape)), False))
    pretrained.with_weights(shapes, file, model.backbone.torchvision_head)
    if "batch_stats" not in shapes:
        _LOG.warning(
            "With model.norm=group, weights that were trained with batch norm are only a starting "
            "point: their running statistics are left out."
        )


def init_variables(
    model: Classifier, config: ConfigDict, spec: DataSpec, key: Array
) -> dict[str, Any]:
    """A new model's ``params`` and, if it has any, ``batch_stats``; pretrained where asked."""
    example = jax.ShapeDtypeStruct((1, *spec.input_shape), jnp.float32)
    variables = dict(model.lazy_init(key, example, False))
    if config.pretrained is not None:
        file = pretrained.find_weights(config.pretrained)
        variables = pretrained.with_weights(variables, file, model.backbone.torchvision_head)
    return jax.device_put(variables)


def loops_well(config: ConfigDict, spec: DataSpec) -> bool:
    """Whether a step is as fast inside a `jax.lax` loop as on its own.

    On a CPU, XLA's own convolutions are not. Only a user's model can hold one.
    """
    return jax.default_backend() != "cpu" or not registry.is_users(config.name)
