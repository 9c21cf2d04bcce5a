"""Linear: no backbone, so logistic regression on the inputs, or on `model.neck` above them."""

import flax.linen as nn
from ml_collections import ConfigDict

from jaxdgp.models.mlp import MLP
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    return ConfigDict()


def build(config: ConfigDict, spec: DataSpec) -> nn.Module:
    return MLP((), config.dtype)
