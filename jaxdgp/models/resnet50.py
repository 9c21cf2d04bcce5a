"""ResNet-50: the network of He et al. (2016), layer for layer as in torchvision."""

import flax.linen as nn
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.errors import require_choice
from jaxdgp.models.nn import ops, pretrained
from jaxdgp.models.nn.checks import require_colours
from jaxdgp.models.nn.colours import Renormalise
from jaxdgp.models.nn.layers import NORMS, Conv, Norm
from jaxdgp.types import DataSpec, ImageFormat

# From the names of transformers to those of torchvision, which count stages and layers from 1.
_RENAMES = (
    (r"^resnet\.", ""),
    (r"^embedder\.embedder", "layer.0"),
    (r"^encoder\.stages\.(\d)\.layers", lambda found: f"layer{int(found[1]) + 1}"),
    (r"layer\.(\d)\.convolution", lambda found: f"conv{int(found[1]) + 1}"),
    (r"layer\.(\d)\.normalization", lambda found: f"bn{int(found[1]) + 1}"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
    (r"^(fc|classifier\.1)\b", "head"),
)


def default_config() -> ConfigDict:
    return ConfigDict({"norm": "batch"})


def build(config: ConfigDict, spec: DataSpec) -> nn.Module:
    image = require_colours(config, spec)
    require_choice("model.norm", config.norm, NORMS)
    colours = pretrained.IMAGENET
    if config.pretrained is not None:
        # These move a stride or change the activation, which no tensor's shape would betray.
        usual = {"downsample_in_bottleneck": False, "downsample_in_first_stage": False}
        pretrained.require_settings(config.pretrained, usual | {"hidden_act": "relu"})
        colours = pretrained.read_normalisation(config.pretrained, colours)
    return ResNet50(config.norm, config.dtype, image, colours)


class Bottleneck(nn.Module):
    channels: int
    stride: int
    norm: str

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        y = nn.relu(Norm(self.norm, name="bn1")(Conv(self.channels, 1, name="conv1")(x), train))
        y = Conv(self.channels, 3, self.stride, name="conv2")(y)
        y = nn.relu(Norm(self.norm, name="bn2")(y, train))
        y = Norm(self.norm, name="bn3")(Conv(4 * self.channels, 1, name="conv3")(y), train)
        if x.shape[-1] != y.shape[-1]:
            x = Conv(y.shape[-1], 1, self.stride, name="downsample_0")(x)
            x = Norm(self.norm, name="downsample_1")(x, train)
        return nn.relu(x + y)


class ResNet50(nn.Module):
    """Layers bear torchvision's names, with ``_`` for ``.``, so that its weights can be loaded."""

    norm: str
    dtype: str
    image: ImageFormat
    colours: pretrained.Normalisation

    @staticmethod
    def checkpoint_name(name: str) -> str:
        return pretrained.renamed(name, _RENAMES)

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        x = Renormalise(self.image, self.colours, name="colours")(x)
        x = Conv(64, 7, 2, name="conv1")(x.astype(self.dtype))
        x = nn.relu(ops.max_pool(Norm(self.norm, name="bn1")(x, train)))
        self.sow("intermediates", "stages", x)
        for layer, blocks in enumerate((3, 4, 6, 3), 1):
            for block in range(blocks):
                stride = 2 if layer > 1 and block == 0 else 1
                name = f"layer{layer}_{block}"
                x = Bottleneck(32 << layer, stride, self.norm, name=name)(x, train)
            self.sow("intermediates", "stages", x)
        return x.mean((1, 2), dtype="float32")
