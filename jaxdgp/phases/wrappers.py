"""What the ``train`` keys do to any method: wrappers from a phase to a phase."""

import dataclasses

import jax
from jax import Array

from jaxdgp.phases.phase import Batch, Loss, Phase, Step
from jaxdgp.transforms.augmentation import augmented
from jaxdgp.types import ImageFormat

# Sets augmentation's draws apart from those that a method makes with the step's key.
_AUGMENTATION = 0xA06


def with_augmentation(phase: Phase, image: ImageFormat, kind: str) -> Phase:
    """Shows the loss a new random view of each image at every step."""
    inner = phase.loss
    assert inner is not None

    def loss(step: Step, batch: Batch) -> Loss | Array:
        views = augmented(jax.random.fold_in(step.key, _AUGMENTATION), batch.inputs, image, kind)
        return inner(step, dataclasses.replace(batch, inputs=views))

    return dataclasses.replace(phase, loss=loss)


def with_fixed_part(phase: Phase, part: str) -> Phase:
    """Leaves the parameters under ``part``, such as ``backbone``, as they start."""

    def trains(path: tuple[str, ...]) -> bool:
        return path[0] != part and (phase.trains is None or phase.trains(path))

    return dataclasses.replace(phase, trains=trains)
