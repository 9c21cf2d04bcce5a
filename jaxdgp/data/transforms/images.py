"""Stored images to a model's input, and their random views."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdgp.data.transforms.crops import crop_sides
from jaxdgp.types import ImageFormat


def prepare(inputs: Array, image: ImageFormat | None) -> Array:
    """``uint8`` ``[..., height, width, channels]``, resized and normalised. Tables pass as is."""
    inputs = inputs.astype(jnp.float32)
    if image is None:
        return inputs
    if image.size is not None:
        shape = (*inputs.shape[:-3], image.size, image.size, inputs.shape[-1])
        inputs = jax.image.resize(inputs, shape, "bilinear")
    return (inputs / 255 - jnp.asarray(image.mean)) / jnp.asarray(image.std)


def augment(key: Array, images: Array, *, flip: bool) -> Array:
    """A random crop of 70 to 100% of each image's area, enlarged to the image's size.

    Args:
      key: the source of randomness.
      images: ``[..., height, width, channels]`` floats.
      flip: whether to mirror half of the images as well.
    """
    area, aspect, top, left, mirror = jax.random.uniform(key, (5, *images.shape[:-3]))
    height, width = crop_sides(area, aspect)
    return enlarge_crops(images, height, width, top, left, mirror < 0.5 if flip else None)


def enlarge_crops(
    images: Array, height: Array, width: Array, top: Array, left: Array, mirror: Array | None
) -> Array:
    """A crop of each image, enlarged to the image's size.

    Args:
      images: ``[..., height, width, channels]`` floats.
      height: ``[...]`` shares of the image's height, as ``width`` is of its width.
      top: ``[...]`` shares of the room that the crop leaves, as is ``left``.
      mirror: ``[...]`` whether to mirror the crop; None mirrors none.
    """
    down = _sampling_matrix(images.shape[-3], height, top)
    across = _sampling_matrix(images.shape[-2], width, left)
    if mirror is not None:
        across = jnp.where(mirror[..., None, None], across[..., ::-1, :], across)
    images = jnp.einsum("...yh,...hwc->...ywc", down, images)
    return jnp.einsum("...xw,...ywc->...yxc", across, images)


def _sampling_matrix(size: int, extent: Array, offset: Array) -> Array:
    """``[..., size, size]`` bilinear weights that enlarge the share ``extent`` of an axis."""
    pixels = jnp.arange(size)
    start = (offset * (1 - extent) * size)[..., None]
    at = jnp.clip(start + (pixels + 0.5) * extent[..., None] - 0.5, 0, size - 1)
    return jnp.maximum(0.0, 1 - jnp.abs(at[..., None] - pixels))
