"""Default model: an MLP for a table, LeNet for images."""

import flax.linen as nn
from ml_collections import ConfigDict

from jaxdgp.errors import InputError
from jaxdgp.models import lenet, mlp
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    return ConfigDict({"hidden": (64, 32)})


def build(config: ConfigDict, spec: DataSpec) -> nn.Module:
    if spec.image is None:
        return mlp.build(config, spec)
    if tuple(config.hidden) != default_config().hidden:
        raise InputError("model.hidden has no effect on LeNet. For an MLP, set model.name=mlp.")
    return lenet.build(config, spec)
