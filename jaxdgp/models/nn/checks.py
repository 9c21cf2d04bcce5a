"""Checks that the image models have in common."""

from ml_collections import ConfigDict

from jaxdgp.errors import InputError
from jaxdgp.types import DataSpec, ImageFormat


def require_images(config: ConfigDict, spec: DataSpec, smallest: int) -> None:
    """Refuses a table, and images that the model's pooling would shrink to nothing."""
    if spec.image is None:
        raise InputError(
            f"{config.name} needs images, and the data is a table. Use model.name=mlp."
        )
    height, width = spec.input_shape[:2]
    if min(height, width) < smallest:
        raise InputError(
            f"{config.name} needs images of at least {smallest} px a side, not {height} x {width}. "
            "Set data.image_size=32, or use model.name=mlp."
        )


def require_colours(config: ConfigDict, spec: DataSpec) -> ImageFormat:
    """Refuses all but grey and RGB images, and returns their format."""
    require_images(config, spec, smallest=1)
    assert spec.image is not None
    if (channels := spec.input_shape[-1]) not in (1, 3):
        raise InputError(
            f"{config.name} takes grey or RGB images, and these have {channels} channels. "
            "Use model.name=resnet18."
        )
    return spec.image
