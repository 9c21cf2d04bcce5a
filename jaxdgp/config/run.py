"""Loads a run's config, and checks it before any work starts."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.config.attacks import add_attack_options, check_attacks
from jaxdgp.config.defaults import COMPONENTS, run_config
from jaxdgp.config.files import load_config_file
from jaxdgp.config.given import flatten, given_keys, remembered, with_given
from jaxdgp.config.overrides import apply_overrides, unknown_key
from jaxdgp.config.values import convert
from jaxdgp.errors import InputError, require_choice, require_positive, require_range

_LARGEST_SEED = 2**31 - 1
_POSITIVE = (
    "train.epochs",
    "train.steps",
    "train.batch_size",
    "train.domains_per_step",
    "train.validate_every",
    "optim.learning_rate",
    "optim.period_epochs",
    "parallel.devices_per_run",
    "parallel.runs_at_once",
    "parallel.data_memory_mb",
    "checkpoint.every_seconds",
    "checkpoint.every_steps",
    "checkpoint.keep",
)


def get_config(name: str, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """A run's config, to adjust and pass to `jaxdgp.train`.

    Args:
      name: as ``--config`` takes it: ``"rotated_mnist:irm"``, ``"path/file.py:ARG"`` or
        ``"RUN/config.json"``.
      overrides: dotted keys to set, such as ``{"train.epochs": 5}``.
    """
    return apply_overrides(complete(load_config_file("configs", str(name))), overrides or {})


def complete(config: ConfigDict) -> ConfigDict:
    """A copy with every key present and of its own type. An unknown key is an error."""
    if not isinstance(config, ConfigDict | Mapping):
        raise InputError(f"Expected a config, not {config!r}. Make one with jaxdgp.get_config().")
    given = flatten(config)
    if "methods" in given:
        raise InputError("This is a study's config. Run it with `jaxdgp study`.")
    for section in COMPONENTS:
        if not isinstance(given.get(f"{section}.name"), str):
            raise InputError(
                f"The config has no {section}.name. "
                "Start from jaxdgp.get_config() or jaxdgp.extend.run_config()."
            )
    full = run_config(*(given[f"{section}.name"] for section in COMPONENTS))
    full.attacks.extra = convert("attacks.extra", given.get("attacks.extra") or (), tuple)
    add_attack_options(full.attacks)
    defaults = flatten(full)
    for key, value in given.items():
        if key not in defaults:
            raise unknown_key(key, full)
        parent, _, leaf = key.rpartition(".")
        section = full[parent] if parent else full
        value = convert(key, value, section.get_type(leaf), defaults[key])
        if value is None and defaults[key] is not None and key != "train.epochs":
            raise InputError(f"{key} cannot be None. Its default is {defaults[key]!r}.")
        section[leaf] = value
    return with_given(full, given_keys(config))


def continued(config: ConfigDict, stored: Mapping[str, Any]) -> ConfigDict:
    """``config``, with each key that it does not set as the folder has it that it continues."""
    return complete(remembered(complete(config), stored))


def picked_keys(config: ConfigDict) -> set[str]:
    """The keys that the method would work out itself."""
    method = registry.load("method", config.method.name)
    return set(getattr(method, "PICKS", ()) if config.method.get("settings") == "auto" else ())


def respect(config: ConfigDict, given: Collection[str]) -> ConfigDict:
    """Stops, in place, the method from replacing keys that were set for it."""
    if not picked_keys(config).isdisjoint(given):
        config.method.settings = "given"
    return config


def resolve(config: ConfigDict) -> ConfigDict:
    """A complete, checked copy of a config, as ``config.json`` stores it."""
    config = complete(config)
    if "method.settings" not in (given := given_keys(config)):
        respect(config, given)
    if config.data.seed is None:
        config.data.seed = config.seed
    if config.train.steps is not None:
        config.train.epochs = None
    elif config.train.epochs is None:
        raise InputError("Set train.epochs or train.steps.")
    values = flatten(config)
    for key, value in values.items():
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise InputError(f"{key} is {value!r}. A config holds only JSON values.") from None
    for key in ("seed", "data.seed"):
        require_range(key, values[key], 0, _LARGEST_SEED)
    for key in _POSITIVE:
        if values[key] is not None:
            require_positive(key, values[key])
    forms = ("auto", "native", "products")
    require_choice("parallel.convolutions", config.parallel.convolutions, forms)
    _check_training(config.train)
    _check_optimiser(config)
    check_attacks(config.attacks)
    return config


def _check_training(train: ConfigDict) -> None:
    require_choice("train.keep", train.keep, ("best", "earliest", "last"))
    if train.rare_below is not None:
        require_range("train.rare_below", train.rare_below, 0, 0.5)
    if train.threshold is not None and not 0 < train.threshold < 1:
        raise InputError(f"train.threshold must lie between 0 and 1, not {train.threshold}.")
    require_choice("train.sampling", train.sampling, ("balanced", "proportional"))
    require_choice("train.augment", train.augment, ("none", "crop", "standard"))
    require_choice("train.average", train.average, ("none", "ema", "swad"))
    require_range("train.ema_decay", train.ema_decay, 0, 1)


def _check_optimiser(config: ConfigDict) -> None:
    optim = config.optim
    require_choice("optim.name", optim.name, ("sgd", "adam", "adamw"))
    require_choice("optim.schedule", optim.schedule, ("constant", "cosine", "halve"))
    require_range("optim.momentum", optim.momentum, 0, 0.9999)
    require_range("optim.weight_decay", optim.weight_decay, 0)
    require_range("optim.warmup_steps", optim.warmup_steps, 0)
    default = run_config(config.data.name, config.model.name, config.method.name).optim
    if optim.schedule != "halve" and optim.period_epochs != default.period_epochs:
        raise InputError("optim.period_epochs has no effect unless optim.schedule is 'halve'.")
