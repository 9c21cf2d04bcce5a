"""Makes domains by rotation: every base object is rendered at every angle."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxdgp.data.checks import listed_targets
from jaxdgp.data.images.geometry import rotate
from jaxdgp.data.splits import stratified_order
from jaxdgp.errors import InputError, require_choice
from jaxdgp.seeding import generator
from jaxdgp.types import TEST, TRAIN, VAL, Dataset, ImageFormat


def rotation_config(per_domain: int) -> ConfigDict:
    """The keys that the rotated benchmarks share."""
    return ConfigDict(
        {
            "sources": ("15", "30", "45", "60", "75"),
            "targets": ("0", "90"),
            "per_domain": per_domain,
            "image_size": placeholder(int),
            "target_objects": "fresh",
        }
    )


def parse_angles(names: Sequence[str]) -> dict[str, float]:
    """Each domain's angle, from 0 up to 360."""
    angles: dict[str, float] = {}
    for name in names:
        try:
            angle = float(name) % 360
        except ValueError:
            angle = math.nan
        if math.isnan(angle):
            raise InputError(
                f"Unknown domain '{name}'. A domain of this data is an angle in degrees. "
                "Choices: 0, 15, 30, 45, 60, 75, 90 or any other number."
            )
        for other, known in angles.items():
            if known == angle:
                raise InputError(f"The domains '{other}' and '{name}' are one angle. Drop one.")
        angles[name] = angle
    return angles


def check_rotations(config: ConfigDict) -> dict[str, float]:
    """Checks what needs no file, and returns the angles of the sources and then the targets."""
    targets = listed_targets(config)
    require_choice("data.target_objects", config.target_objects, ("fresh", "same"))
    return parse_angles((*config.sources, *targets))


def rotated_dataset(
    config: ConfigDict,
    images: np.ndarray,
    labels: np.ndarray,
    class_names: tuple[str, ...],
    *,
    flip: bool = False,
    **details: Any,
) -> Dataset:
    """``data.per_domain`` training objects, a fifth as many for validation and as many for test."""
    angles = check_rotations(config)
    count = config.per_domain
    most = (5 * len(images) + 4) // 11
    if not len(class_names) <= count <= most:
        raise InputError(
            f"data.per_domain must be from {len(class_names)} to {most}, not {count}: there are "
            f"{len(images)} images, and validation and test take 1.2 for each training image."
        )
    splits = np.repeat([TRAIN, VAL, TEST], [count, count // 5, count])
    chosen = stratified_order(labels, generator(config.seed, "objects"))[: len(splits)]
    inputs = np.empty((len(angles), len(chosen), *images.shape[1:]), np.uint8)
    orders = []
    for index, angle in enumerate(angles.values()):
        # Rows in a common order would hand every method the perfect matches. Seeding by the angle
        # keeps a domain the same whichever others are chosen.
        orders.append(generator(config.seed, f"order {angle}").permutation(len(chosen)))
        inputs[index] = rotate(images[chosen[orders[-1]]], angle)
    order = np.concatenate(orders)
    objects = chosen[order]
    domains = np.repeat(list(angles), len(chosen))
    return Dataset(
        inputs=inputs.reshape(-1, *images.shape[1:]),
        labels=labels[objects],
        domains=domains,
        splits=splits[order],
        ids=np.strings.add(
            np.strings.add(domains, "/"), objects.astype(f"U{len(str(len(images)))}")
        ),
        objects=objects,
        class_names=class_names,
        sources=tuple(config.sources),
        targets=listed_targets(config),
        target_objects=config.target_objects,
        image=ImageFormat(size=config.image_size, mean=(0.1307,), std=(0.3081,), flip=flip),
        public=True,
        **details,
    )
