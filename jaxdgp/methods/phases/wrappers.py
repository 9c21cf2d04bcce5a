"""What the ``train`` keys do to any method: wrappers from a phase to a phase."""

import dataclasses

import jax
from jax import Array

from jaxdgp.data.transforms.augmentation import augmented
from jaxdgp.methods.phases.pairing import pooled_rows, sized_rows, without_repeats
from jaxdgp.methods.phases.phase import Batch, Loss, Phase, Step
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


def with_sources_by_size(phase: Phase, pool: bool) -> Phase:
    """Shows each row once an epoch. ``pool`` allows any row in any slot, if the loss does."""
    inner = phase.sampler
    if inner is None:
        return dataclasses.replace(
            phase, sampler=pooled_rows if pool and phase.pooled else sized_rows
        )
    if phase.pooled:  # Its sampler knows no domains.
        return phase
    return dataclasses.replace(phase, sampler=lambda draw: without_repeats(inner(draw), draw))


def with_fixed_part(phase: Phase, part: str) -> Phase:
    """Leaves the parameters under ``part``, such as ``backbone``, as they start."""

    def trains(path: tuple[str, ...]) -> bool:
        return path[0] != part and (phase.trains is None or phase.trains(path))

    return dataclasses.replace(phase, trains=trains)
