"""Rotated MNIST in which most images take their class's colour, a spurious attribute."""

import dataclasses

import numpy as np
from ml_collections import ConfigDict
from PIL import ImageColor

from jaxdgp.data.datasets import rotated_mnist
from jaxdgp.data.images.rotations import check_rotations
from jaxdgp.seeding import generator
from jaxdgp.types import PERMUTED, TARGET_SPLITS, Dataset

_COLOURS = ("red", "blue", "green", "orange", "yellow", "brown", "pink", "magenta", "olive", "cyan")
_COLOURED_SHARE = 0.7


def default_config() -> ConfigDict:
    return rotated_mnist.default_config()


def load(config: ConfigDict) -> Dataset:
    grey = rotated_mnist.load(config)
    coloured = np.empty(len(grey.labels), bool)
    for name, angle in check_rotations(config).items():
        rows = np.flatnonzero(grey.domains == name)
        coloured[rows] = (
            generator(config.seed, f"colour {angle}").random(len(rows)) < _COLOURED_SHARE
        )
    # The permuted rows are the very rows behind OOD accuracy, so the two differ by colour alone.
    scored = np.isin(grey.splits, TARGET_SPLITS[config.target_objects])
    again = np.flatnonzero(np.isin(grey.domains, grey.targets) & scored)
    rows = np.concatenate([np.arange(len(coloured)), again])
    permuted = np.arange(len(rows)) >= len(coloured)
    colours = np.where(coloured[rows], (grey.labels[rows] + permuted) % 10, 10)
    inputs = np.empty((len(rows), *grey.inputs.shape[1:3], 3), np.uint8)
    for index, name in enumerate((*_COLOURS, "white")):
        shades = np.rint(np.outer(np.arange(256) / 255, ImageColor.getrgb(name))).astype(np.uint8)
        inputs[colours == index] = shades.take(grey.inputs[rows[colours == index], ..., 0], 0)
    assert grey.objects is not None
    return dataclasses.replace(
        grey,
        inputs=inputs,
        labels=grey.labels[rows],
        domains=grey.domains[rows],
        splits=np.where(permuted, PERMUTED, grey.splits[rows]),
        ids=np.concatenate([grey.ids, np.strings.add(grey.ids[again], "/permuted")]),
        objects=grey.objects[rows],
        attributes={"color": coloured[rows].astype(np.int32)},
        title="Coloured Rotated MNIST",
    )
