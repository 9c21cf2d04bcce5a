"""The shape of a random crop, for NumPy and JAX alike."""

from typing import Any

AREA = (0.7, 1.0)
ASPECT = 4 / 3


def crop_sides(area: Any, aspect: Any) -> tuple[Any, Any]:
    """A crop's height and width, as shares of the image's, from two arrays of uniform draws."""
    xp = area.__array_namespace__()
    area = AREA[0] + (AREA[1] - AREA[0]) * area
    # The aspect's range narrows as the area grows, so that the crop always fits.
    aspect = xp.minimum(ASPECT, 1 / area) ** (2 * aspect - 1)
    return xp.sqrt(area / aspect), xp.sqrt(area * aspect)
