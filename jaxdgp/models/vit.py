"""ViT: a vision transformer (Dosovitskiy et al., 2021) in the shape of `model.pretrained`.

It reads the ViT and DINOv2 (Oquab et al., 2024) checkpoints of transformers. Its features are the
class token. Without a checkpoint it is a ViT-S/16.
"""

import dataclasses
from typing import Any

import flax.linen as nn
import numpy as np
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.errors import InputError
from jaxdgp.models.nn import initialisers, pretrained, transformer
from jaxdgp.models.nn.checks import require_colours
from jaxdgp.models.nn.colours import Renormalise
from jaxdgp.types import DataSpec, ImageFormat

# By `model_type`, for a checkpoint that does not state its own.
_COLOURS = {"vit": ((0.5,) * 3, (0.5,) * 3), "dinov2": pretrained.IMAGENET}
_RENAMES = (
    (r"^(vit\.|dinov2\.)?(embeddings\.)?(patch_embeddings\.)?", ""),
    (r"^encoder\.layer\.", "block"),
    (r"attention\.attention\.|mlp\.|\.lambda1", ""),
    (r"attention\.output\.dense", "output"),
    (r"intermediate\.dense", "fc1"),
    (r"output\.dense", "fc2"),
    (r"layernorm_before", "norm1"),
    (r"layernorm_after", "norm2"),
    (r"^classifier", "head"),
)


@dataclasses.dataclass(frozen=True)
class Shape:
    """``grid`` is the patches a side that have a position of their own."""

    patch: int = 16
    grid: int = 14
    width: int = 384
    depth: int = 12
    heads: int = 6
    hidden: int = 1536
    epsilon: float = 1e-6
    layer_scale: bool = False


def default_config() -> ConfigDict:
    return ConfigDict()


def build(config: ConfigDict, spec: DataSpec) -> nn.Module:
    image, source = require_colours(config, spec), config.pretrained
    if source is None:
        return ViT(Shape(), config.dtype, image, pretrained.IMAGENET)
    stated = pretrained.read_settings(source)
    if (family := stated.get("model_type")) not in tuple(_COLOURS):
        raise InputError(
            "vit takes its shape from the config.json of a ViT or DINOv2 checkpoint, and "
            f"{source} has {f'that of a {family}' if family else 'none of transformers'}. Set "
            "model.pretrained to a name such as facebook/dinov2-small, or to a folder that "
            "save_pretrained wrote."
        )
    pretrained.require_settings(source, {"hidden_act": "gelu", "use_swiglu_ffn": False})
    try:
        shape = _read_shape(stated)
    except (KeyError, TypeError, ZeroDivisionError) as error:
        raise InputError(
            f"model.pretrained: the config.json of {source} lacks a size, or gives one that is "
            f"not a single number ({error!r}). Fetch it again."
        ) from error
    return ViT(shape, config.dtype, image, pretrained.read_normalisation(source, _COLOURS[family]))


def _read_shape(stated: dict[str, Any]) -> Shape:
    width, is_dino = stated["hidden_size"], stated["model_type"] == "dinov2"
    return Shape(
        patch=stated["patch_size"],
        grid=stated["image_size"] // stated["patch_size"],
        width=width,
        depth=stated["num_hidden_layers"],
        heads=stated["num_attention_heads"],
        hidden=int(width * stated["mlp_ratio"]) if is_dino else stated["intermediate_size"],
        epsilon=stated["layer_norm_eps"],
        layer_scale=is_dino,
    )


class ViT(nn.Module):
    """``shape`` only makes new variables. Given ones settle the shape for themselves, so that a
    trained model predicts without its checkpoint."""

    shape: Shape
    dtype: str
    image: ImageFormat
    colours: pretrained.Normalisation

    @staticmethod
    def checkpoint_name(name: str) -> str | None:
        name = pretrained.renamed(name, _RENAMES)
        return None if name.startswith(("mask_token", "pooler.")) else name

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        if self.is_initializing():
            self._declare(x)
        x = Renormalise(self.image, self.colours, name="colours")(x)
        weights, constants = self.variables["params"], self.variables["constants"]
        x = transformer.embed(weights, x.astype(self.dtype))
        self.sow("intermediates", "stages", x)
        depth = sum(name.startswith("block") for name in weights)
        for index in range(depth):
            # Only the class token is read after the last block.
            kept = 1 if index == depth - 1 else None
            x = transformer.block(weights[f"block{index}"], constants, x, kept)
            if 4 * (index + 1) // depth > 4 * index // depth:
                self.sow("intermediates", "stages", x)
        return transformer.layer_norm(weights["layernorm"], constants, x[:, 0].astype("float32"))

    def _declare(self, x: Array) -> None:
        shape, width = self.shape, self.shape.width
        if min(x.shape[1:3]) < shape.patch:
            raise InputError(
                f"This ViT has patches of {shape.patch} px, and the images are {x.shape[1]} x "
                f"{x.shape[2]}. Set data.image_size={shape.patch * min(shape.grid, 16)}."
            )

        def random(*sizes: int) -> Any:
            return initialisers.normal(0.02)(self.make_rng("params"), sizes)

        def dense(*sizes: int) -> dict[str, Any]:
            return {"kernel": random(*sizes), "bias": initialisers.filled(sizes[-1], 0)}

        def norm() -> dict[str, Any]:
            return {"scale": initialisers.filled(width, 1), "bias": initialisers.filled(width, 0)}

        def block() -> dict[str, Any]:
            layers = {name: dense(width, width) for name in ("query", "key", "value", "output")}
            layers |= {"fc1": dense(width, shape.hidden), "fc2": dense(shape.hidden, width)}
            layers |= {"norm1": norm(), "norm2": norm()}
            scales = ("layer_scale1", "layer_scale2") if shape.layer_scale else ()
            return layers | {name: initialisers.filled(width, 1) for name in scales}

        params = {
            "projection": dense(shape.patch, shape.patch, 3, width),
            "cls_token": random(1, 1, width),
            "position_embeddings": random(1, 1 + shape.grid**2, width),
            **{f"block{index}": block() for index in range(shape.depth)},
            "layernorm": norm(),
        }
        for name, values in params.items():
            self.put_variable("params", name, values)
        self.put_variable("constants", "epsilon", np.array(shape.epsilon, np.float32))
        scales = initialisers.filled(shape.heads, (width / shape.heads) ** -0.5)
        self.put_variable("constants", "head_scales", scales)
