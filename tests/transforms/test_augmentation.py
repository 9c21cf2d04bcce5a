import colorsys
import itertools

import jax
import numpy as np
import pytest
from PIL import Image, ImageEnhance
from scipy import stats

from jaxdgp.data.transforms.augmentation import augmented
from jaxdgp.data.transforms.colours import jitter
from jaxdgp.errors import InputError
from jaxdgp.types import ImageFormat

IMAGENET = ImageFormat(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225), flip=True)
COUNT = 4000


def views(picture, image, kind):
    """Random views of one picture, before and after on the scale of [0, 1]."""
    inputs = (np.broadcast_to(picture, (COUNT // 2, 2, *picture.shape)) - image.mean) / image.std
    view = jax.jit(augmented, static_argnums=(2, 3))
    found = np.asarray(view(jax.random.key(0), inputs.astype(np.float32), image, kind))
    return (found * image.std + image.mean).reshape(COUNT, *picture.shape)


def uniform(values, low, high):
    assert low - 1e-3 < values.min() < low + 0.01
    assert high - 0.01 < values.max() < high + 1e-3
    return stats.kstest(values, "uniform", (low, high - low)).pvalue > 0.001


@pytest.mark.parametrize("flip", [False, True])
def test_crops_follow_their_definition(flip):
    # Each pixel holds its own position, so a view's slopes are the sides of its crop.
    grid = np.stack(np.meshgrid(np.arange(12.0), np.arange(16.0), indexing="ij"), -1)
    found = views(grid, ImageFormat(flip=flip), "crop")
    height, width = (found[:, 8, 10] - found[:, 3, 5]).T / 5
    assert np.mean(width < 0) == pytest.approx(0.5 * flip, abs=0.03 * flip)
    area, ratio = height * abs(width), abs(width) / height
    assert 0.699 < area.min() < area.max() < 1.001
    assert 0.749 < ratio.min() < ratio.max() < 1.334

    rng = np.random.default_rng(0)
    areas = rng.uniform(0.7, 1, 20000)
    ratios = np.exp(rng.uniform(np.log(3 / 4), np.log(4 / 3), 20000))
    fits = (areas * ratios <= 1) & (areas / ratios <= 1)
    assert stats.ks_2samp(area, areas[fits]).pvalue > 0.001
    assert stats.ks_2samp(ratio, ratios[fits]).pvalue > 0.001
    top = found[:, 3, 5, 0] + 0.5 - 3.5 * height
    assert uniform((top / (12 * (1 - height) + 1e-9))[height < 0.97], 0, 1)


def by_pillow(pixels, amounts, order, grey):
    picture = Image.fromarray(pixels.squeeze())
    enhancers = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)
    for change in order:
        if change < 3:
            picture = enhancers[change](picture).enhance(1 + amounts[change])
        elif picture.mode == "RGB":
            hsv = [colorsys.rgb_to_hsv(*rgb) for rgb in np.reshape(picture, (-1, 3)) / 255]
            turned = [colorsys.hsv_to_rgb((h + amounts[3]) % 1, s, v) for h, s, v in hsv]
            picture = Image.fromarray(np.uint8(np.reshape(turned, pixels.shape) * 255 + 0.5))
    return np.atleast_3d(picture.convert("L") if grey else picture)


@pytest.mark.parametrize("channels", [3, 1])
def test_jitter_agrees_with_pillow_and_colorsys_in_every_order(channels):
    rng = np.random.default_rng(0)
    orders = np.array(list(itertools.permutations(range(4))))
    pixels = rng.integers(256, size=(24, 6, 5, channels), dtype=np.uint8)
    pixels[:, 0, :2] = [[0], [200]]
    amounts, grey = rng.uniform(-0.3, 0.3, (24, 4)), np.arange(24) % 5 == 0
    ours = np.asarray(jax.jit(jitter)(pixels / 255, amounts, orders, grey)) * 255
    for found, *case in zip(ours, pixels, amounts, orders, grey, strict=True):
        # Pillow rounds down to whole levels after each change.
        assert np.abs(found - by_pillow(*case)).max() < 4


def test_brightness_and_contrast_of_grey_images_are_jittered_by_three_tenths():
    # Two channels of 0.2 and 0.4: only brightness moves their mean, and no crop changes them.
    found = views(np.full((2, 2, 2), [0.2, 0.4]), ImageFormat(mean=(0.1,), std=(0.3,)), "standard")
    dark, light = found[:, 0, 0].T
    brightness = (dark + light) / 0.6
    assert uniform(brightness, 0.7, 1.3)
    assert uniform((light - dark) / 0.2 / brightness, 0.7, 1.3)
    single = views(np.full((2, 2, 1), 0.5), ImageFormat(), "standard")
    assert uniform(single[:, 0, 0, 0] / 0.5, 0.7, 1.3)


def test_hue_saturation_and_the_share_of_grey_follow_their_definition():
    colour = colorsys.hsv_to_rgb(0.5, 0.3, 0.5)
    found = views(np.full((2, 2, 3), colour), IMAGENET, "standard")[:, 0, 0]
    chroma = np.ptp(found, axis=-1)
    grey = chroma < 1e-5
    assert grey.mean() == pytest.approx(0.1, abs=0.015)
    assert uniform(np.array([colorsys.rgb_to_hsv(*rgb)[0] for rgb in found[~grey]]), 0.2, 0.8)
    # In a picture of one colour, brightness, contrast and saturation each scale the chroma.
    factors = np.random.default_rng(0).uniform(0.7, 1.3, (3, 20000)).prod(0)
    assert stats.ks_2samp(chroma[~grey] / np.ptp(colour), factors).pvalue > 0.001


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_it_lowers_for_accelerators_and_keeps_the_inputs_type(platform):
    inputs = jax.ShapeDtypeStruct((4, 3, 224, 224, 3), "bfloat16")
    view = jax.jit(lambda key, inputs: augmented(key, inputs, IMAGENET, "standard"))
    (found,) = jax.export.export(view, platforms=[platform])(jax.random.key(0), inputs).out_avals
    assert (found.shape, found.dtype) == (inputs.shape, inputs.dtype)


def test_an_unknown_kind_is_refused():
    with pytest.raises(InputError, match=r"train\.augment"):
        augmented(jax.random.key(0), np.zeros((1, 2, 2, 3)), IMAGENET, "heavy")
