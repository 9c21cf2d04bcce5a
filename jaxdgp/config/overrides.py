"""Applies ``--config.KEY=VALUE`` overrides to a run's or a study's config."""

import contextlib
import difflib
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from jaxdgp.config.attacks import add_attack_options
from jaxdgp.config.defaults import section_defaults
from jaxdgp.config.given import flatten
from jaxdgp.config.values import convert
from jaxdgp.errors import InputError

_RIVALS = {"epochs": "steps", "steps": "epochs"}


def apply_overrides(config: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    """Sets dotted keys in place, from values or from text as typed, and returns the config."""
    # A new model, dataset or attack brings its own options, which other overrides may then set.
    for key in sorted(overrides, key=lambda key: not key.endswith((".name", "attacks.extra"))):
        *parents, leaf = key.split(".")
        section = config
        for parent in parents:
            section = section.get(parent)
            if not isinstance(section, ConfigDict):
                raise unknown_key(key, config)
        if leaf not in section or isinstance(section[leaf], ConfigDict):
            raise unknown_key(key, config)
        value = convert(key, overrides[key], section.get_type(leaf), section[leaf])
        owner = parents[-1] if parents else ""
        if (owner, leaf) == ("method", "name"):
            raise InputError(f"{key} cannot be set. Choose the method as --config=NAME:{value}.")
        if leaf == "name" and owner in ("data", "model"):
            _swap_options(section, owner, str(value))
        if owner == "train" and leaf in _RIVALS and value is not None:
            rival = ".".join([*parents, _RIVALS[leaf]])
            if convert(rival, overrides.get(rival), int) is not None:
                raise InputError(f"{key} and {rival} both set the length of training. Give one.")
            section[_RIVALS[leaf]] = None
        # `ignore_type` visits every section below this one, and a study has hundreds.
        same_type = type(value) is section.get_type(leaf)
        with contextlib.nullcontext() if same_type else section.ignore_type():
            section[leaf] = value
        if (owner, leaf) == ("attacks", "extra"):
            add_attack_options(section)
    return config


def _swap_options(section: ConfigDict, owner: str, name: str) -> None:
    """Takes the new component's options. Of those that both have, a value that was set stays."""
    old, new = section_defaults(owner, section.name), section_defaults(owner, name)
    with section.unlocked():
        for key in list(section):
            if key not in new or section[key] == old.get(key):
                del section[key]
        for key in set(new) - set(section):
            section[key] = new.get_ref(key)


def unknown_key(key: str, config: ConfigDict) -> InputError:
    """The error for a key that ``config`` lacks, with the nearest one and its neighbours."""
    keys = flatten(config)
    parent, _, leaf = key.rpartition(".")
    same_leaf = [name for name in keys if name.endswith(f".{key}")]
    same_leaf += [name for name in keys if name.rpartition(".")[2] == leaf]
    nearest = same_leaf or difflib.get_close_matches(key, keys, n=1, cutoff=0.75)
    message = f"Unknown config key '{key}'."
    if nearest:
        message += f" Did you mean '{nearest[0]}'?"
    prefix = f"{parent}." if any(name.startswith(f"{parent}.") for name in keys) else ""
    held = {name.removeprefix(prefix).split(".")[0] for name in keys if name.startswith(prefix)}
    if prefix.endswith(("data.", "model.", "method.")) and f"{prefix}name" in keys:
        options = ", ".join(sorted(held - {"name"})) or "no options"
        return InputError(f"{message} Under {parent}, {keys[f'{prefix}name']} takes {options}.")
    return InputError(
        f"{message} Choices under {prefix[:-1] or 'config'}: {', '.join(sorted(held))}."
    )
