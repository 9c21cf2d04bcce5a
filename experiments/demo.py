"""The offline demo: fleets of ERM, Perfect-Match and DP-LDA on rotated digits, with snapshots.

jaxdgp study --config=demo --workdir=runs/demo_fleet
"""

import dataclasses

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.data.datasets import digits
from jaxdgp.data.transforms.images import prepare
from jaxdgp.extend import Dataset, study_config

default_config = digits.default_config


def load(config: ConfigDict) -> Dataset:
    """The digits as rows of pixels, since DP-LDA takes no images."""
    images = digits.load(config)
    pixels = np.asarray(prepare(images.inputs, images.image))
    return dataclasses.replace(images, inputs=pixels.reshape(len(pixels), -1), image=None)


def get_config() -> ConfigDict:
    config = study_config("digits", ("erm", "perfect_match", "dp_lda"))
    config.name, config.fleet, config.snapshots = "demo", 8, 4
    config.run.data.name = __file__
    return config
