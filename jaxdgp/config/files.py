"""Finds a config by name or path, and runs or reads it."""

import functools
import inspect
import re
from pathlib import Path

from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.config.given import with_given
from jaxdgp.errors import InputError, unknown
from jaxdgp.storage import files, formats

_FILE = re.compile(r"(?P<path>.+?\.(?:py|json))(?::(?P<argument>.*))?")


def shipped_folder(kind: str) -> Path:
    """Where the ``configs`` or the ``experiments`` that ship with jaxdgp are."""
    package = Path(__file__).parents[1]
    # A wheel holds the folder inside the package, a checkout beside it.
    return package / kind if (package / kind).is_dir() else package.parent / kind


@functools.cache
def built_in_configs(kind: str) -> dict[str, str]:
    """Names and descriptions of the ``configs`` or the ``experiments`` that ship with jaxdgp."""
    return registry.describe_files(shipped_folder(kind))


def load_config_file(kind: str, text: str) -> ConfigDict:
    """The config that ``NAME[:ARG]``, ``path/file.py[:ARG]`` or ``path/config.json`` gives.

    Args:
      kind: where a name is looked up: ``configs`` or ``experiments``.
      text: the value of ``--config``.
    """
    name, _, argument = text.partition(":")
    if name in built_in_configs(kind):
        path = shipped_folder(kind) / f"{name}.py"
    elif match := _FILE.fullmatch(text):
        argument = match["argument"]
        if match["path"].endswith(".json"):
            return _read_json(match["path"], argument)
        path = Path(match["path"])
    else:
        raise unknown(kind.removesuffix("s"), name, built_in_configs(kind))
    get_config = getattr(registry.load_file(path), "get_config", None)
    if not callable(get_config):
        raise InputError(f"{path} must define get_config(), which returns a ConfigDict.")
    arguments = (argument,) if argument else ()
    try:
        inspect.signature(get_config).bind(*arguments)
    except TypeError:
        fix = f"takes no argument. Drop ':{argument}'" if argument else "needs one. Add ':ARG'"
        raise InputError(f"get_config() of {path.name} {fix} in --config={text}.") from None
    try:
        config = get_config(*arguments)
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"get_config() of {path} failed: {error}") from error
    if not isinstance(config, ConfigDict):
        raise InputError(f"get_config() of {path} must return a ConfigDict.")
    return with_given(config, ()) if name in built_in_configs(kind) else config


def _read_json(path: str, argument: str | None) -> ConfigDict:
    if argument:
        raise InputError(f"A JSON config takes no argument. Drop ':{argument}'.")
    values = formats.read_config(files.as_path(path))
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold a JSON object, as a run's config.json does.")
    return ConfigDict(values, allow_dotted_keys=True)
