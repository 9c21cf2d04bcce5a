"""Finds datasets, models, methods and attacks by name.

Every file of a kind's package is a built-in, and the first line of its docstring describes it.
Listing them imports nothing. A user's own is named by ``path/file.py`` or ``package.module``.
"""

import ast
import functools
import hashlib
import importlib
import sys
from pathlib import Path
from types import ModuleType

from jaxdgp.errors import InputError, unknown

# Each kind's package, and the function that its files define beside ``default_config``.
_KINDS = {
    "dataset": ("data.datasets", "load"),
    "model": ("models", "build"),
    "method": ("methods", "build"),
    "attack": ("attacks", "score"),
}


def describe_files(folder: Path) -> dict[str, str]:
    """The name and first docstring line of each Python file in ``folder``."""
    return {
        file.stem: (ast.get_docstring(ast.parse(file.read_bytes())) or "").partition("\n")[0]
        for file in sorted(folder.glob("[!_]*.py"))
    }


@functools.cache
def built_in(kind: str) -> dict[str, str]:
    """Names and descriptions of the built-ins of a kind."""
    return describe_files(Path(__file__).parent.joinpath(*_KINDS[kind][0].split(".")))


def is_users(name: str) -> bool:
    """Whether a name points at code outside the package."""
    return "." in name


def short_name(name: str) -> str:
    """A component's name in tables and folder names: ``path/mine.py`` is ``mine``."""
    return Path(name).stem if name.endswith(".py") else name.rpartition(".")[2]


def load(kind: str, name: str) -> ModuleType:
    """The module of a dataset, a model, a method or an attack."""
    if not is_users(name):
        if name not in built_in(kind):
            raise unknown(kind, name, built_in(kind))
        return importlib.import_module(f"jaxdgp.{_KINDS[kind][0]}.{name}")
    if name.endswith(".py"):
        module = load_file(Path(name))
    else:
        try:
            module = importlib.import_module(name)
        except ImportError as error:
            raise InputError(
                f"Cannot import the {kind} '{name}': {error}. Install it, or give path/to/file.py."
            ) from error
    for function in ("default_config", _KINDS[kind][1]):
        if not callable(getattr(module, function, None)):
            raise InputError(
                f"The {kind} '{name}' must define {function}(); see docs/extending.md."
            )
    return module


def source(kind: str, name: str) -> bytes:
    """The text of a component's file."""
    return Path(str(load(kind, name).__file__)).read_bytes()


def load_file(path: Path) -> ModuleType:
    """Runs a Python file as a module, once for each content that it has."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    text = path.read_bytes()
    name = "_jaxdgp_" + hashlib.sha256(bytes(path.resolve()) + text).hexdigest()[:16]
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path.resolve())
        try:
            exec(compile(text, module.__file__, "exec"), module.__dict__)
        except InputError:
            del sys.modules[name]
            raise
        except Exception as error:
            del sys.modules[name]
            raise InputError(f"{path} failed to load: {type(error).__name__}: {error}") from error
    return sys.modules[name]
