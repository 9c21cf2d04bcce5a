"""DenseNet-121: the network of Huang et al. (2017), layer for layer as in torchvision."""

import re

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.errors import require_choice
from jaxdgp.models.nn import ops
from jaxdgp.models.nn.checks import require_images
from jaxdgp.models.nn.layers import NORMS, Conv, Norm
from jaxdgp.types import DataSpec

_GROWTH = 32


def default_config() -> ConfigDict:
    return ConfigDict({"norm": "batch"})


def build(config: ConfigDict, spec: DataSpec) -> nn.Module:
    require_images(config, spec, smallest=29)
    require_choice("model.norm", config.norm, NORMS)
    return DenseNet(config.norm, config.dtype, blocks=(6, 12, 24, 16))


class DenseLayer(nn.Module):
    norm: str

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        y = nn.relu(Norm(self.norm, name="norm1")(x, train))
        y = Conv(4 * _GROWTH, 1, fan_in=True, name="conv1")(y)
        y = nn.relu(Norm(self.norm, name="norm2")(y, train))
        return jnp.concatenate([x, Conv(_GROWTH, 3, fan_in=True, name="conv2")(y)], -1)


class Transition(nn.Module):
    norm: str

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        # Averaging commutes with a 1 x 1 convolution, and leaves it a quarter of the work.
        x = ops.average_pool(nn.relu(Norm(self.norm, name="norm")(x, train)))
        return Conv(x.shape[-1] // 2, 1, fan_in=True, name="conv")(x)


class DenseNet(nn.Module):
    """Layers bear torchvision's names, with ``_`` for ``.``, so that its weights can be loaded."""

    norm: str
    dtype: str
    blocks: tuple[int, ...]

    @staticmethod
    def checkpoint_name(name: str) -> str:
        return re.sub(r"^classifier\b", "head", name)

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        x = Conv(2 * _GROWTH, 7, 2, fan_in=True, name="conv0")(x.astype(self.dtype))
        x = nn.relu(ops.max_pool(Norm(self.norm, name="norm0")(x, train)))
        self.sow("intermediates", "stages", x)
        for block, layers in enumerate(self.blocks, 1):
            for layer in range(1, layers + 1):
                x = DenseLayer(self.norm, name=f"denseblock{block}_denselayer{layer}")(x, train)
            self.sow("intermediates", "stages", x)
            if block < len(self.blocks):
                x = Transition(self.norm, name=f"transition{block}")(x, train)
        return nn.relu(Norm(self.norm, name="norm5")(x, train)).mean((1, 2), dtype="float32")
