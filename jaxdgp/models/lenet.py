"""LeNet: the two convolutions and two dense layers of LeNet-5, for images of about 32 px."""

import flax.linen as nn
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.models.nn import ops
from jaxdgp.models.nn.checks import require_images
from jaxdgp.models.nn.layers import Dense, weights_and_bias
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    return ConfigDict()


def build(config: ConfigDict, spec: DataSpec) -> nn.Module:
    require_images(config, spec, smallest=16)
    return LeNet(config.dtype)


class Filters(nn.Module):
    """The kernel and bias of a 5 x 5 convolution."""

    inputs: int
    outputs: int

    @nn.compact
    def __call__(self, dtype: str) -> tuple[Array, Array]:
        kernel, bias = weights_and_bias(self, (5, 5, self.inputs, self.outputs))
        return kernel.astype(dtype), bias.astype(dtype)


class LeNet(nn.Module):
    dtype: str
    small = True

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        layers = [
            Filters(x.shape[-1], 6, name="conv1")(self.dtype),
            Filters(6, 16, name="conv2")(self.dtype),
        ]
        x = ops.pooled_convolutions(x.astype(self.dtype), layers)
        x = nn.relu(Dense(120, name="fc1")(x.reshape(len(x), -1)))
        return nn.relu(Dense(84, name="fc2")(x))
