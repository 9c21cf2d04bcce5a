"""MLP: a multilayer perceptron, for tables and for flattened images."""

import flax.linen as nn
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.errors import InputError
from jaxdgp.models.nn.layers import Dense
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    return ConfigDict({"hidden": (256, 128)})


def build(config: ConfigDict, spec: DataSpec) -> nn.Module:
    hidden = tuple(config.hidden)
    if not all(isinstance(width, int) and width > 0 for width in hidden):
        raise InputError(f"model.hidden must be whole numbers above 0, as 256,128, not {hidden}.")
    return MLP(hidden, config.dtype)


class MLP(nn.Module):
    """ReLU layers. With none, the classifier is logistic regression."""

    hidden: tuple[int, ...]
    dtype: str
    small = True

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        x = x.reshape(len(x), -1).astype(self.dtype)
        for index, width in enumerate(self.hidden, 1):
            x = nn.relu(Dense(width, name=f"fc{index}")(x))
        return x
