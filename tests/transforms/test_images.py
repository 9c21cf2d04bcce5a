import jax
import numpy as np
from PIL import Image

from jaxdgp.data.transforms.images import augment, prepare
from jaxdgp.types import ImageFormat


def test_resizing_agrees_with_pillow():
    image = np.random.default_rng(0).integers(256, size=(28, 20), dtype=np.uint8)
    for size in (32, 12):
        resized = Image.fromarray(image.astype(np.float32)).resize((size, size), Image.BILINEAR)
        ours = prepare(image[None, ..., None], ImageFormat(size=size, mean=(0.1,), std=(0.3,)))
        np.testing.assert_allclose(
            ours[0, ..., 0], (np.array(resized) / 255 - 0.1) / 0.3, atol=1e-4
        )


def test_crops_keep_70_to_100_percent_and_mirror_only_where_allowed():
    # Each pixel holds its own position, so a view's slopes are the sides of its crop.
    grid = np.stack(np.meshgrid(np.arange(20.0), np.arange(20.0), indexing="ij"), -1)
    images = np.broadcast_to(grid, (300, 20, 20, 2))
    for flip in (False, True):
        views = np.asarray(
            jax.jit(augment, static_argnames="flip")(jax.random.key(0), images, flip=flip)
        )
        height, width = (views[:, 15, 15] - views[:, 5, 5]).T / 10
        area = height * np.abs(width)
        assert 0.699 < area.min() < 0.72
        assert 0.98 < area.max() < 1.001
        assert max(height.max(), np.abs(width).max()) < 1.001
        assert 0.4 < np.mean(width < 0) < 0.6 if flip else (width > 0).all()
