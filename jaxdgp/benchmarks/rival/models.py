"""The four models in PyTorch, with the layer names of ours."""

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
            x = layer(x).relu_()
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
        return self.fc2(self.fc1(_flatten(x)).relu_()).relu_()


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
    for (_, *layers, leaf), value in flatten_dict(variables).items():
        array = np.asarray(value)
        array = array.transpose(3, 2, 0, 1) if array.ndim == 4 else array.T
        state[".".join([*layers, _TORCH_NAMES.get(leaf, leaf)])] = torch.tensor(array.copy())
    return state
