"""ResNet-18: the network of He et al. (2016), layer for layer as in torchvision."""

import re

import flax.linen as nn
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.errors import require_choice
from jaxdgp.models.nn import ops
from jaxdgp.models.nn.checks import require_images
from jaxdgp.models.nn.layers import NORMS, Conv, Norm
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    return ConfigDict({"norm": "batch"})


def build(config: ConfigDict, spec: DataSpec) -> nn.Module:
    require_images(config, spec, smallest=1)
    require_choice("model.norm", config.norm, NORMS)
    return ResNet18(config.norm, config.dtype)


class Block(nn.Module):
    channels: int
    stride: int
    norm: str

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        y = Conv(self.channels, 3, self.stride, name="conv1")(x)
        y = nn.relu(Norm(self.norm, name="bn1")(y, train))
        y = Norm(self.norm, name="bn2")(Conv(self.channels, 3, name="conv2")(y), train)
        if self.stride > 1:
            x = Conv(self.channels, 1, self.stride, name="downsample_0")(x)
            x = Norm(self.norm, name="downsample_1")(x, train)
        return nn.relu(x + y)


class ResNet18(nn.Module):
    """Layers bear torchvision's names, with ``_`` for ``.``, so that its weights can be loaded."""

    norm: str
    dtype: str

    @staticmethod
    def checkpoint_name(name: str) -> str:
        return re.sub(r"^fc\b", "head", name)

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        x = Conv(64, 7, 2, name="conv1")(x.astype(self.dtype))
        x = nn.relu(ops.max_pool(Norm(self.norm, name="bn1")(x, train)))
        self.sow("intermediates", "stages", x)
        for layer, channels in enumerate((64, 128, 256, 512), 1):
            x = Block(channels, min(layer, 2), self.norm, name=f"layer{layer}_0")(x, train)
            x = Block(channels, 1, self.norm, name=f"layer{layer}_1")(x, train)
            self.sow("intermediates", "stages", x)
        return x.mean((1, 2), dtype="float32")
