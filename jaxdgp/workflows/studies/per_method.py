"""The ``run`` and ``per_method`` sections of a study, and the run configs that they make."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxdgp import registry
from jaxdgp.config.defaults import section_defaults
from jaxdgp.config.given import flatten
from jaxdgp.config.overrides import apply_overrides
from jaxdgp.config.run import complete, get_config
from jaxdgp.errors import InputError

# Under `per_method`, None means "as in `run`", so setting a key to None takes this text.
_UNSET = "None"


@contextlib.contextmanager
def blaming(place: str) -> Iterator[None]:
    """Says where in a study's config an error about a run's key comes from."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {place}: {error}") from error


def refuse_study_key(key: str, place: str) -> None:
    """Refuses the run keys that a study sets itself."""
    if key in ("seed", "method.name"):
        own = "seeds" if key == "seed" else "methods"
        raise InputError(f"{key} cannot be set in {place}. Use --config.{own}=A,B.")


def gives(base: str, method: str) -> bool:
    """Whether ``base:METHOD`` is a run of that method. A config's argument may be anything."""
    try:
        return get_config(f"{base}:{method}").method.name == method
    except InputError:
        return False


def shared_section(config: ConfigDict) -> ConfigDict:
    """A run's config without the keys that the study sets."""
    shared = complete(config)
    del shared.seed, shared.method
    return shared


def own_settings(base: str, method: str) -> dict[str, Any]:
    """What the run config ``base`` sets for one method: its options, and all else that differs."""
    # A user's file can change while a program runs. Our own are read once.
    is_ours = not registry.is_users(base) and not registry.is_users(method)
    return dict((_remembered_settings if is_ours else _own_settings)(base, method))


def _own_settings(base: str, method: str) -> dict[str, Any]:
    registry.load("method", method)
    own = usual = get_config(base) if base else None
    if usual is not None and gives(base, usual.method.name):
        own = get_config(f"{base}:{method}")
    if own is None or usual is None or own.method.name != method:
        return flatten(section_defaults("method", method), "method.")
    shared = flatten(usual)
    differing = {
        key: _UNSET if value is None else value
        for key, value in flatten(own).items()
        if value != shared.get(key) and key != "seed" and not key.startswith("method.")
    }
    return differing | flatten(own.method, "method.")


_remembered_settings = functools.cache(_own_settings)


def given_settings(section: ConfigDict | Mapping[str, Any]) -> dict[str, Any]:
    """The keys that one method's section really sets."""
    return {key: value for key, value in flatten(section).items() if value is not None}


def combine(run: ConfigDict, settings: Mapping[str, Any]) -> ConfigDict:
    """The config of a run: the shared section under one method's settings."""
    config = complete({**run.to_dict(), "method": {"name": settings["method.name"]}})
    return apply_overrides(config, {k: v for k, v in settings.items() if k != "method.name"})


def checked(run: ConfigDict, settings: Mapping[str, Any]) -> dict[str, Any]:
    """``settings`` with each value in its key's type, and with every option of the method."""
    place = f"per_method.{registry.short_name(settings['method.name'])}"
    if "seed" in settings:
        refuse_study_key("seed", place)
    with blaming(place):
        config = combine(run, settings)
    values = flatten(config)
    typed = {
        key: _UNSET if values[key] is None else values[key] for key in given_settings(settings)
    }
    return flatten(config.method, "method.") | typed


def to_section(settings: Mapping[str, Any], run: ConfigDict | None = None) -> ConfigDict:
    """One method's section. Given ``run``, it has a blank for each key that it does not set.

    absl's ``config_flags`` can override only the keys that exist.
    """
    values: dict[str, Any] = {}
    if run is not None:
        config = combine(run, settings)
        for key in flatten(config):
            parent, _, leaf = key.rpartition(".")
            if parent:
                values[key] = placeholder(config[parent].get_type(leaf))
    # An option that is None is still the method's, for a variant or a sweep to set.
    options = {key: None for key in settings if key.startswith("method.")}
    values = options | values | given_settings(settings)
    nested: dict[str, Any] = {}
    for key, value in values.items():
        *parents, leaf = key.split(".")
        section = nested
        for parent in parents:
            section = section.setdefault(parent, {})
        section[leaf] = value
    return ConfigDict(nested)
