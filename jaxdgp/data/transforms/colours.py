"""Changes of brightness, contrast, saturation and hue, as Pillow and torchvision define them."""

import jax.numpy as jnp
from jax import Array

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
# ITU-R 601's weights of red, green and blue.
_LUMA = (0.299, 0.587, 0.114)


def jitter(images: Array, amounts: Array, order: Array, grey: Array) -> Array:
    """Changes each image's colours by its own amounts, in its own order.

    Args:
      images: ``[..., height, width, channels]`` in [0, 1]. Unless there are three channels,
        only brightness and contrast change.
      amounts: ``[..., 4]``, of brightness, contrast, saturation and hue; 0 changes nothing. The
        first three are factors less 1, and the hue's is a share of the colour circle.
      order: ``[..., 4]`` the indices of those four, first to last.
      grey: ``[...]`` whether the image then loses its colour.
    """
    # A plane for each channel: a last axis of three would defeat a CPU's vector units.
    planes = [images[..., channel] for channel in range(images.shape[-1])]
    coloured = len(planes) == 3
    amounts, order = amounts[..., None, None, :], order[..., None, None, :]
    hue_turn = jnp.argmax(order == HUE, -1)

    def blend(planes: list[Array], turn: int, due: Array) -> list[Array]:
        change = order[..., turn]
        due &= (change != HUE) & (coloured | (change != SATURATION))
        amount = due * jnp.take_along_axis(amounts, change[..., None], -1)[..., 0]
        luma = _luma(planes)
        away_from = jnp.where(change == CONTRAST, luma.mean((-2, -1), keepdims=True), luma)
        away_from = jnp.where(change == BRIGHTNESS, 0.0, away_from)
        return [jnp.clip(plane + amount * (plane - away_from), 0, 1) for plane in planes]

    # The hue is the costly change, so all images make it at once, each after those of the other
    # changes that its order puts first.
    for turn in (0, 1, 2):
        planes = blend(planes, turn, turn < hue_turn)
    if coloured:
        planes = _turn_hue(planes, amounts[..., HUE])
    for turn in (1, 2, 3):
        planes = blend(planes, turn, turn > hue_turn)
    if coloured:
        planes = [jnp.where(grey[..., None, None], _luma(planes), plane) for plane in planes]
    return jnp.stack(planes, -1)


def _luma(planes: list[Array]) -> Array:
    weights = _LUMA if len(planes) == 3 else [1 / len(planes)] * len(planes)
    return jnp.asarray(sum(weight * plane for weight, plane in zip(weights, planes, strict=True)))


def _turn_hue(planes: list[Array], share: Array) -> list[Array]:
    """Keeps each pixel's largest and smallest channel, and so its HSV saturation and value."""
    red, green, blue = planes
    high = jnp.maximum(jnp.maximum(red, green), blue)
    chroma = high - jnp.minimum(jnp.minimum(red, green), blue)
    # In sixths of the circle from red, times the chroma.
    hue = jnp.where(high == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = jnp.where(high == red, green - blue, hue)
    hue = hue / jnp.maximum(chroma, 1e-12) + 6 * share

    def channel(own_hue: int) -> Array:
        away = hue - own_hue
        away = jnp.abs(away - 6 * jnp.round(away / 6))
        return high - chroma * jnp.clip(away - 1, 0, 1)

    return [channel(0), channel(2), channel(4)]
