"""Linear: no backbone, so logistic regression on the inputs, or on `model.neck` above them."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.models.mlp import MLP
from jaxdgp.types import DataSpec

# At exactly unit length, a table of one column would keep only its sign.
_SHORT = 2.0


def default_config() -> ConfigDict:
    return ConfigDict()


def build(config: ConfigDict, spec: DataSpec) -> nn.Module:
    # No config can hold this key, so only a method can ask for it.
    return UnitLength() if "unit_length" in config else MLP((), config.dtype)


def unit_length(x: Array) -> Array:
    """Rows scaled to just under unit length. Short ones keep some of their length."""
    return x / jnp.sqrt(jnp.sum(x * x, 1, keepdims=True) + _SHORT**2)


class UnitLength(nn.Module):
    small = True

    def __call__(self, x: Array, train: bool) -> Array:
        return unit_length(x.reshape(len(x), -1))
