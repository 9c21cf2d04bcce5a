"""Random checkpoints, written out by the names and shapes of the hub's. They need no PyTorch."""

import json

import numpy as np
import pytest

from jaxdgp.models.nn import pretrained
from tests.support import resnet_tensors


def write_checkpoint(folder, tensors, config=None, mean=(0.4, 0.5, 0.6), std=(0.2, 0.3, 0.4)):
    folder.mkdir(parents=True, exist_ok=True)
    pytest.importorskip("safetensors.numpy").save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config or {}))
    colours = {"image_mean": mean, "image_std": std}
    (folder / "preprocessor_config.json").write_text(json.dumps(colours))
    return str(folder)


def write_dinov2(folder, seed=0, patch=7, **settings):
    """One block of width 8."""
    shapes = {
        "embeddings.cls_token": (1, 1, 8),
        "embeddings.mask_token": (1, 8),
        "embeddings.position_embeddings": (1, 10, 8),
        "encoder.layer.0.layer_scale1.lambda1": (8,),
        "encoder.layer.0.layer_scale2.lambda1": (8,),
    }
    block = {f"attention.attention.{name}": (8, 8) for name in ("query", "key", "value")}
    block |= {"attention.output.dense": (8, 8), "mlp.fc1": (16, 8), "mlp.fc2": (8, 16)}
    block |= {"norm1": (8,), "norm2": (8,)}
    layers = {f"encoder.layer.0.{name}": shape for name, shape in block.items()}
    layers |= {"embeddings.patch_embeddings.projection": (8, 3, patch, patch), "layernorm": (8,)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.default_rng(seed)
    tensors = {name: rng.standard_normal(shape, np.float32) / 2 for name, shape in shapes.items()}
    config = {"model_type": "dinov2", "hidden_size": 8, "mlp_ratio": 2, "num_hidden_layers": 1}
    config |= {"num_attention_heads": 2, "patch_size": patch, "image_size": 3 * patch}
    return write_checkpoint(folder, tensors, config | {"layer_norm_eps": 1e-6} | settings)


def resnet50_tensors():
    """Without a head, by torchvision's names."""
    rng, found = np.random.default_rng(0), {}

    def add(conv, norm, *shape):
        found[f"{conv}.weight"] = (rng.random(shape, np.float32) - 0.5) / shape[1] ** 0.5
        for name in ("weight", "bias", "running_mean", "running_var"):
            found[f"{norm}.{name}"] = 0.5 + rng.random(shape[0], np.float32) / 2

    add("conv1", "bn1", 64, 3, 7, 7)
    inputs = 64
    for layer, blocks in enumerate((3, 4, 6, 3), 1):
        for block in range(blocks):
            name, narrow = f"layer{layer}.{block}", 32 << layer
            add(f"{name}.conv1", f"{name}.bn1", narrow, inputs, 1, 1)
            add(f"{name}.conv2", f"{name}.bn2", narrow, narrow, 3, 3)
            add(f"{name}.conv3", f"{name}.bn3", 4 * narrow, narrow, 1, 1)
            if block == 0:
                add(f"{name}.downsample.0", f"{name}.downsample.1", 4 * narrow, inputs, 1, 1)
            inputs = 4 * narrow
    return found


def fake_hub(monkeypatch, folder):
    """Every name on the hub gives random weights: a ResNet's if it says so, else a tiny ViT's."""

    def download(name, file="model.safetensors"):
        place = folder / "hub" / name
        if not place.exists():
            if "resnet" not in name:
                write_dinov2(place)
            else:
                write_checkpoint(place, resnet50_tensors() if "50" in name else resnet_tensors())
        return place / file

    monkeypatch.setattr(pretrained, "_download", download)
