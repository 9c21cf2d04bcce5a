"""Runs on random images in the shape of Rotated MNIST, so that the suite needs no data."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxdgp.config.defaults import run_config
from jaxdgp.config.overrides import apply_overrides
from jaxdgp.config.run import resolve
from jaxdgp.models.nn.pretrained import IMAGENET
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.types import TRAIN, VAL, Dataset, ImageFormat

DOMAINS, CLASSES = 5, 10
_STORED = (28, 28, 1)
_OF_PHOTOGRAPHS = ("resnet50", "vit")


@functools.lru_cache(maxsize=2)
def random_images(size: int, per_domain: int, photographs: bool = False) -> Dataset:
    """Five sources that share ``per_domain`` training objects, and a fifth as many to validate.

    Photographs are stored in colour at ``size``, and the others as MNIST's digits are.
    """
    stored = (size, size, 3) if photographs else _STORED
    mean, std = IMAGENET if photographs else ((0.5,), (0.29,))
    rng, count = np.random.default_rng(0), per_domain + per_domain // 5
    sources = tuple(str(domain) for domain in range(DOMAINS))
    objects = np.tile(np.arange(count), DOMAINS)
    return Dataset(
        inputs=rng.integers(0, 256, (len(objects), *stored), np.uint8),
        labels=objects % CLASSES,
        domains=np.repeat(sources, count),
        splits=np.where(objects < per_domain, TRAIN, VAL),
        ids=np.arange(len(objects)),
        objects=objects,
        class_names=tuple(map(str, range(CLASSES))),
        sources=sources,
        targets=(),
        image=ImageFormat(size=size, mean=mean, std=std),
    )


def synthetic_setup(
    model: str,
    method: str = "erm",
    overrides: Mapping[str, Any] | None = None,
    *,
    size: int = 32,
    per_domain: int = 2000,
) -> RunSetup:
    """A run with the default settings: 16 rows of five domains make 80 images a step."""
    config = run_config("rotated_mnist", model, method)
    if method == "dp_sgd" and "norm" in config.model:
        config.model.norm = "group"
    apply_overrides(config, overrides or {})
    return RunSetup(resolve(config), random_images(size, per_domain, model in _OF_PHOTOGRAPHS))
