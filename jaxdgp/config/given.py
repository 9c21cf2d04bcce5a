"""Tells the keys that a command sets from those that only hold a default.

A value cannot tell: ``config.train.epochs = 25`` asks for 25 epochs, although that is the default.
So the configs that jaxdgp hands out note each assignment. In any other, every key counts as set.
"""

import logging
from collections.abc import Collection, Mapping
from typing import Any

from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.errors import some

_LOG = logging.getLogger(__name__)
# With another of these, the command is for another run or study, and takes nothing from a folder.
_NAMES = ("name", "base", "data.name", "run.data.name", "method.name")
# These belong to the machine or to the moment, or name code, which a folder is not trusted with.
_NOT_REMEMBERED = (".parallel.", ".checkpoint.", ".report.", ".attacks.extra", ".attacks.options.")
_VARIED = ("sweep", "variants", "search.space", "search.fixed")


class _Noting(ConfigDict):
    """A section that knows which of its keys nobody has assigned to."""

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        vars(self).get("_untouched", set()).discard(key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ConfigDict) and self.to_dict() == other.to_dict()

    __hash__ = None  # type: ignore[assignment]


def flatten(config: ConfigDict | Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Every value of a config under its dotted key."""
    flat = {}
    for key, value in config.items():
        if isinstance(value, ConfigDict | Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def with_given(config: ConfigDict, given: Collection[str], prefix: str = "") -> ConfigDict:
    """Marks, in place, all keys but those ``given`` as defaults, until they are assigned to."""
    untouched = set()
    for key, value in config.items():
        if isinstance(value, ConfigDict):
            with_given(value, given, f"{prefix}{key}.")
        elif prefix + key not in given:
            untouched.add(key)
    object.__setattr__(config, "__class__", _Noting)
    vars(config)["_untouched"] = untouched
    return config


def given_keys(config: ConfigDict | Mapping[str, Any], prefix: str = "") -> set[str]:
    """The dotted keys that were set."""
    untouched, given = getattr(config, "__dict__", {}).get("_untouched", ()), set()
    for key, value in config.items():
        if isinstance(value, ConfigDict | Mapping):
            given |= given_keys(value, f"{prefix}{key}.")
        elif key not in untouched:
            given.add(prefix + key)
    return given


def remembered(config: ConfigDict, stored: Mapping[str, Any]) -> dict[str, Any]:
    """The dotted keys of a command that continues a folder: those it sets, and else the folder's.

    Args:
      config: the command's, for a run or a study.
      stored: the folder's.
    """
    values, kept, given = flatten(config), flatten(stored), given_keys(config)
    if any(values.get(key) != kept.get(key) for key in _NAMES):
        return values

    # What was to vary may not apply to the methods that are left.
    has_fewer = "methods" in given and not {*kept["methods"]} <= {*values["methods"]}

    def is_remembered(key: str) -> bool:
        section, _, leaf = key.rpartition(".")
        if key in given or any(part in f".{key}" for part in _NOT_REMEMBERED):
            return False
        if has_fewer and key in _VARIED:
            return False
        if leaf in ("epochs", "steps") and section.endswith("train"):
            return not given & {f"{section}.epochs", f"{section}.steps"}
        if section.endswith("model") and (name := kept.get(f"{section}.name")):
            is_own = f"{section}.name" in given or registry.is_users(name)
            return not is_own or name == values.get(f"{section}.name")
        return not key.startswith("per_method.") or key.split(".")[1] in stored["per_method"]

    taken = {key: value for key, value in kept.items() if is_remembered(key)}
    other = changed(values, taken)
    other.pop("data.seed", None)
    if other:
        _LOG.info("As in this folder: %s.", some((f"{k}={v}" for k, v in other.items()), 12))
    return {key: value for key, value in values.items() if not is_remembered(key)} | taken


def changed(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the dotted keys ``after`` whose values differ, lists and tuples aside."""
    return {key: value for key, value in after.items() if _plain(value) != _plain(before.get(key))}


def _plain(value: Any) -> Any:
    return list(map(_plain, value)) if isinstance(value, tuple | list) else value
