"""The paper's X-ray protocol, shared by the real hospitals and their stand-in."""

from typing import Any

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxdgp.data.checks import named_targets
from jaxdgp.data.images.decoding import derive
from jaxdgp.data.images.geometry import shift_down
from jaxdgp.data.images.pixels import imagenet_format
from jaxdgp.data.roles import rows_in_use
from jaxdgp.data.splits import link, split_rows
from jaxdgp.errors import require_range
from jaxdgp.seeding import generator
from jaxdgp.types import Dataset

# Pixels of 224, for the first source and the second.
_SHIFTS = (45, 35)
_TEST = 0.3
_VAL = (1 - _TEST) / 5


def hospital_config(target: str, image_size: int) -> ConfigDict:
    config = {"sources": (), "targets": (target,), "image_size": image_size, "shift": True}
    # Below a share of 1, the shift no longer tells the whole story, and a model must look further.
    return ConfigDict({**config, "shift_share": 1.0, "per_domain": placeholder(int)})


def balanced(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """All rows of the rarer of two classes, and as many of the other, in their own order."""
    rows = [rng.permutation(np.flatnonzero(labels == label)) for label in (0, 1)]
    return np.sort(np.concatenate([each[: min(map(len, rows))] for each in rows]))


def hospital_dataset(
    config: ConfigDict,
    sources: tuple[str, ...],
    images: np.ndarray,
    labels: np.ndarray,
    domains: np.ndarray,
    ids: np.ndarray,
    groups: np.ndarray | None,
    notes: list[str],
    **details: Any,
) -> Dataset:
    """Splits the images, and moves the sources' class 0 down: a cue that no target has."""
    splits = split_rows(domains, labels, link(len(labels), [groups]), config.seed, _VAL, _TEST)
    used = rows_in_use(config, sources, domains, labels, splits)
    shifts = np.zeros(len(labels), int)
    require_range("data.shift_share", config.shift_share, 0, 1)
    if config.shift:
        side = images.shape[1]
        moved = generator(config.seed, "shift").random(len(labels)) < config.shift_share
        moves = {name: round(px * side / 224) for name, px in zip(sources, _SHIFTS, strict=False)}
        for name, pixels in moves.items():
            shifts[(domains == name) & (labels == 0) & moved] = pixels
        amounts = " and ".join(f"{pixels} px in {name}" for name, pixels in moves.items())
        which = "As in the paper," if config.shift_share == 1 else f"{config.shift_share:.1%} of"
        cue = (
            f"{which} the sources' images without pneumonia are moved down, by {amounts} "
            f"(of {side}), and the target's are not. This cue is artificial."
        )
        notes = [*notes, cue]
    return Dataset(
        inputs=derive(images, used, shift_down, shifts[used]),
        labels=labels[used].astype(np.int32),
        domains=domains[used],
        splits=splits[used],
        ids=ids[used],
        groups=None if groups is None else groups[used],
        class_names=("no pneumonia", "pneumonia"),
        sources=sources,
        targets=named_targets(config),
        image=imagenet_format(images, config.image_size, flip=True),
        notes=tuple(notes),
        **details,
    )
