"""LeNet-5: two convolutions and two dense layers, for images of about 32 px."""

import flax.linen as nn
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.models import ops
from jaxdgp.models.checks import require_images
from jaxdgp.models.layers import Dense, weights_and_bias
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    return ConfigDict()


def build(config: ConfigDict, spec: DataSpec) -> nn.Module:
    require_images(config, spec, smallest=16)
    return LeNet(config.dtype)


class Stage(nn.Module):
    """A 5 x 5 convolution, ReLU and 2 x 2 max-pooling."""

    channels: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel, bias = weights_and_bias(self, (5, 5, x.shape[-1], self.channels))
        x = ops.convolve(x, kernel.astype(x.dtype), 1, 0) + bias.astype(x.dtype)
        return nn.relu(ops.max_pool(x, 2, 2, 0))


class LeNet(nn.Module):
    dtype: str

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        x = Stage(6, name="conv1")(x.astype(self.dtype))
        x = Stage(16, name="conv2")(x)
        x = nn.relu(Dense(120, name="fc1")(x.reshape(len(x), -1)))
        return nn.relu(Dense(84, name="fc2")(x))
