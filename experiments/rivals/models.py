"""Our models in PyTorch, with the layer names of ours."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict
from torch import Tensor, nn
from torch.nn import functional

_TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


def _norm(kind: str, channels: int) -> nn.Module:
    return nn.BatchNorm2d(channels) if kind == "batch" else nn.GroupNorm(32, channels)


def _conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)


def _flatten(x: Tensor) -> Tensor:
    """In our order, which for a channels-last tensor is a view."""
    return x.permute(0, 2, 3, 1).flatten(1) if x.ndim == 4 else x


class MLP(nn.Module):
    def __init__(self, config: ConfigDict, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.width = int(np.prod(shape))
        for index, width in enumerate(config.hidden, 1):
            self.add_module(f"fc{index}", nn.Linear(self.width, width))
            self.width = width

    def forward(self, x: Tensor) -> Tensor:
        x = _flatten(x)
        for layer in self.children():
            x = layer(x).relu()
        return x


class LeNet(nn.Module):
    width = 84

    def __init__(self, config: ConfigDict, shape: tuple[int, ...]) -> None:
        super().__init__()
        height, width = (((side - 4) // 2 - 4) // 2 for side in shape[:2])
        self.conv1, self.conv2 = nn.Conv2d(shape[-1], 6, 5), nn.Conv2d(6, 16, 5)
        self.fc1, self.fc2 = nn.Linear(16 * height * width, 120), nn.Linear(120, self.width)

    def forward(self, x: Tensor) -> Tensor:
        # Pooling before the ReLU, as we do: the same result for a quarter of the ReLUs.
        x = functional.max_pool2d(self.conv1(x), 2).relu()
        x = functional.max_pool2d(self.conv2(x), 2).relu()
        # Opacus's hooks allow no ReLU in place.
        return self.fc2(self.fc1(_flatten(x)).relu()).relu()


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, norm: str) -> None:
        super().__init__()
        self.stride = outputs // inputs
        self.conv1, self.bn1 = _conv(inputs, outputs, 3, self.stride), _norm(norm, outputs)
        self.conv2, self.bn2 = _conv(outputs, outputs, 3), _norm(norm, outputs)
        if self.stride > 1:
            self.downsample_0 = _conv(inputs, outputs, 1, self.stride)
            self.downsample_1 = _norm(norm, outputs)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        y += self.downsample_1(self.downsample_0(x)) if self.stride > 1 else x
        return y.relu_()


class ResNet18(nn.Sequential):
    def __init__(self, config: ConfigDict, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.width = 64
        self.conv1, self.bn1 = _conv(shape[-1], 64, 7, 2), _norm(config.norm, 64)
        self.pool, self.relu = nn.MaxPool2d(3, 2, 1), nn.ReLU()
        for layer, channels in enumerate((64, 128, 256, 512), 1):
            for block in range(2):
                self.add_module(f"layer{layer}_{block}", Block(self.width, channels, config.norm))
                self.width = channels
        self.average, self.flatten = nn.AdaptiveAvgPool2d(1), nn.Flatten()


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, channels: int, stride: int, norm: str) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(inputs, channels, 1), _norm(norm, channels)
        self.conv2, self.bn2 = _conv(channels, channels, 3, stride), _norm(norm, channels)
        self.conv3, self.bn3 = _conv(channels, 4 * channels, 1), _norm(norm, 4 * channels)
        self.widens = inputs != 4 * channels
        if self.widens:
            self.downsample_0 = _conv(inputs, 4 * channels, 1, stride)
            self.downsample_1 = _norm(norm, 4 * channels)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())).relu_()
        y = self.bn3(self.conv3(y))
        y += self.downsample_1(self.downsample_0(x)) if self.widens else x
        return y.relu_()


class ResNet50(nn.Sequential):
    def __init__(self, config: ConfigDict, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.width = 64
        self.conv1, self.bn1 = _conv(3, 64, 7, 2), _norm(config.norm, 64)
        self.pool, self.relu = nn.MaxPool2d(3, 2, 1), nn.ReLU()
        for layer, blocks in enumerate((3, 4, 6, 3), 1):
            for at in range(blocks):
                stride = 2 if layer > 1 and at == 0 else 1
                block = Bottleneck(self.width, 32 << layer, stride, config.norm)
                self.add_module(f"layer{layer}_{at}", block)
                self.width = 128 << layer
        self.average, self.flatten = nn.AdaptiveAvgPool2d(1), nn.Flatten()


class TransformerBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm1(x)
        parts = (layer(y) for layer in (self.query, self.key, self.value))
        by_head = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        y = functional.scaled_dot_product_attention(*by_head)
        x = x + self.output(y.transpose(1, 2).flatten(2))
        return x + self.fc2(functional.gelu(self.fc1(self.norm2(x))))


class ViT(nn.Module):
    """ViT-S/16 at 224 px, with fused attention."""

    width, depth = 384, 12

    def __init__(self, config: ConfigDict, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.projection = nn.Conv2d(3, self.width, 16, 16)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, self.width))
        self.position_embeddings = nn.Parameter(torch.zeros(1, 1 + 14**2, self.width))
        for index in range(self.depth):
            self.add_module(f"block{index}", TransformerBlock(self.width, 6))
        self.layernorm = nn.LayerNorm(self.width, 1e-6)

    def forward(self, x: Tensor) -> Tensor:
        x = self.projection(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.cls_token.expand(len(x), -1, -1), x], 1) + self.position_embeddings
        for index in range(self.depth):
            x = getattr(self, f"block{index}")(x)
        return self.layernorm(x[:, 0])


class DenseLayer(nn.Module):
    def __init__(self, inputs: int, norm: str) -> None:
        super().__init__()
        self.norm1, self.conv1 = _norm(norm, inputs), _conv(inputs, 128, 1)
        self.norm2, self.conv2 = _norm(norm, 128), _conv(128, 32, 3)

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv1(self.norm1(x).relu_())
        return torch.cat([x, self.conv2(self.norm2(y).relu_())], 1)


class Transition(nn.Module):
    def __init__(self, inputs: int, norm: str) -> None:
        super().__init__()
        self.norm, self.conv = _norm(norm, inputs), _conv(inputs, inputs // 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(functional.avg_pool2d(self.norm(x).relu_(), 2))


class DenseNet(nn.Sequential):
    def __init__(
        self, config: ConfigDict, shape: tuple[int, ...], blocks: tuple[int, ...] = (6, 12, 24, 16)
    ) -> None:
        super().__init__()
        self.width, norm = 64, config.norm
        self.conv0, self.norm0 = _conv(shape[-1], 64, 7, 2), _norm(norm, 64)
        self.pool, self.relu0 = nn.MaxPool2d(3, 2, 1), nn.ReLU()
        for block, layers in enumerate(blocks, 1):
            for layer in range(1, layers + 1):
                self.add_module(
                    f"denseblock{block}_denselayer{layer}", DenseLayer(self.width, norm)
                )
                self.width += 32
            if block < len(blocks):
                self.add_module(f"transition{block}", Transition(self.width, norm))
                self.width //= 2
        self.norm5, self.relu5 = _norm(norm, self.width), nn.ReLU(inplace=True)
        self.average, self.flatten = nn.AdaptiveAvgPool2d(1), nn.Flatten()


BACKBONES = {"mlp": MLP, "lenet": LeNet, "resnet18": ResNet18, "densenet121": DenseNet}
BACKBONES |= {"resnet50": ResNet50, "vit": ViT}


class Classifier(nn.Module):
    """A backbone and a linear head, which return features and logits."""

    def __init__(self, backbone: nn.Module, classes: int) -> None:
        super().__init__()
        self.backbone, self.head = backbone, nn.Linear(backbone.width, classes)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        features = self.backbone(x)
        return features, self.head(features)


def as_state_dict(variables: Mapping[str, Any]) -> dict[str, Tensor]:
    """Our variables, under PyTorch's names and in its layout."""
    state = {}
    learnt = {name: tree for name, tree in variables.items() if name != "constants"}
    for (_, *layers, leaf), value in flatten_dict(learnt).items():
        array = np.asarray(value)
        if leaf == "kernel":
            array = array.transpose(3, 2, 0, 1) if array.ndim == 4 else array.T
        state[".".join([*layers, _TORCH_NAMES.get(leaf, leaf)])] = torch.tensor(array.copy())
    return state
