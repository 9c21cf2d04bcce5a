"""A run's phases: its method's, checked, inside the wrappers that its config asks for."""

import dataclasses

from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.errors import InputError, require_choice
from jaxdgp.methods.phases.averaging import with_ema, with_swad
from jaxdgp.methods.phases.phase import Phase
from jaxdgp.methods.phases.wrappers import with_augmentation, with_fixed_part, with_sources_by_size
from jaxdgp.types import DataSpec

_SELECTIONS = ("accuracy/val", "match/top10", "last")


def method_phases(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    """What the ``method`` section builds."""
    phases = registry.load("method", config.name).build(config, spec)
    valid = isinstance(phases, tuple | list) and all(isinstance(each, Phase) for each in phases)
    if not valid or not phases:
        raise InputError(f"build() of {config.name} must return a tuple of jaxdgp.extend.Phase.")
    for phase in phases:
        if (phase.loss is None) == (phase.fit is None):
            raise InputError(f"Each phase of {config.name} needs either a `loss` or a `fit`.")
        if not callable(phase.select):
            require_choice(f"`select` in a phase of {config.name}:", phase.select, _SELECTIONS)
        if phase.select == "match/top10" and spec.image is None:
            raise InputError(f"{config.name} selects by match/top10, which needs images.")
    return tuple(phases)


def wrap_phases(
    phases: tuple[Phase, ...], config: ConfigDict, spec: DataSpec, is_rare: bool
) -> tuple[Phase, ...]:
    """Applies the ``train`` keys and ``model.freeze``. A fit in closed form takes none."""
    *earlier, last = (each if each.fit else _wrap(each, config, spec) for each in phases)
    return (*earlier, last if last.fit else _choose_result(last, config, is_rare))


def _wrap(phase: Phase, config: ConfigDict, spec: DataSpec) -> Phase:
    train = config.train
    if train.augment != "none":
        if spec.image is None:
            raise InputError(
                "train.augment is for images, and this data is a table. Set it to none."
            )
        phase = with_augmentation(phase, spec.image, train.augment)
    if train.sampling == "proportional":
        phase = with_sources_by_size(phase, pool=train.domains_per_step is None)
    # Where features are not computed beforehand, the backbone runs in every step.
    if config.model.freeze == "backbone" and spec.image is not None:
        phase = with_fixed_part(phase, "backbone")
    return phase


def _choose_result(phase: Phase, config: ConfigDict, is_rare: bool) -> Phase:
    train, name = config.train, registry.short_name(config.method.name)
    if train.keep == "last":
        phase = dataclasses.replace(phase, select="last")
    if train.average != "none" and phase.average is not None:
        raise InputError(f"{name} averages its weights by itself. Set train.average=none.")
    if train.average == "swad" and phase.select != "accuracy/val":
        cause = "train.keep=last" if train.keep == "last" else name
        raise InputError(
            f"train.average=swad chooses its weights by the validation loss, and {cause} has "
            "another rule for that. Use train.average=ema."
        )
    if train.average == "swad":
        return with_swad(phase)
    if phase.select == "accuracy/val" and (train.keep == "earliest" or is_rare):
        select = "earliest" if train.keep == "earliest" else "auc/val"
        phase = dataclasses.replace(phase, select=select)
    return with_ema(phase, train.ema_decay) if train.average == "ema" else phase
