"""The random views that `train.augment` names.

``standard`` is that of Gulrajani and Lopez-Paz, In Search of Lost Domain Generalization, 2021.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdgp.data.transforms.colours import jitter
from jaxdgp.data.transforms.crops import AREA, ASPECT
from jaxdgp.data.transforms.images import enlarge_crops
from jaxdgp.errors import require_choice
from jaxdgp.types import ImageFormat

KINDS = ("none", "crop", "standard")
_CROP_TRIES = 10
_JITTER = 0.3
_GREY_SHARE = 0.1


def augmented(key: Array, inputs: Array, image: ImageFormat, kind: str) -> Array:
    """A random view of each image, drawn independently.

    Args:
      key: the source of randomness.
      inputs: ``[..., height, width, channels]``, normalised as ``image`` says, as is the result.
      image: the normalisation, and whether images may be mirrored.
      kind: ``crop`` crops and mirrors. ``standard`` also jitters the colours, in a random order,
        and turns one image in ten grey.
    """
    require_choice("train.augment", kind, KINDS)
    if kind == "none":
        return inputs
    sides_key, place_key, colour_key = jax.random.split(key, 3)
    shape = inputs.shape[:-3]
    top, left, mirror = jax.random.uniform(place_key, (3, *shape))
    height, width = _crop_sides(sides_key, shape)
    views = enlarge_crops(inputs, height, width, top, left, mirror < 0.5 if image.flip else None)
    if kind == "standard":
        mean, std = jnp.asarray(image.mean), jnp.asarray(image.std)
        views = (_recoloured(colour_key, views * std + mean) - mean) / std
    return views.astype(inputs.dtype)


def _crop_sides(key: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The first of a few draws that fits, or else the whole image, as torchvision takes them."""
    area, aspect = jax.random.uniform(key, (2, _CROP_TRIES, *shape))
    area = AREA[0] + (AREA[1] - AREA[0]) * area
    aspect = ASPECT ** (2 * aspect - 1)
    sides = jnp.sqrt(jnp.stack([area / aspect, area * aspect]))
    fits = sides.max(0) <= 1
    first = fits & (jnp.cumsum(fits, 0) == 1)
    height, width = jnp.where(fits.any(0), jnp.sum(sides * first, 1), 1.0)
    return height, width


def _recoloured(key: Array, images: Array) -> Array:
    shape = images.shape[:-3]
    amounts, ranks, grey = jnp.split(jax.random.uniform(key, (*shape, 9)), [4, 8], -1)
    amounts = _JITTER * (2 * amounts - 1)
    return jitter(images, amounts, jnp.argsort(ranks, -1), grey[..., 0] < _GREY_SHARE)
