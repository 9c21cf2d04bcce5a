"""Finds datasets, models and methods by name.

A built-in is a file in its package that defines ``default_config``; the first line of its
docstring describes it. Listing reads the files as text, so it imports nothing. A user's own
component is named by ``path/file.py`` or ``package.module``.
"""

import ast
import functools
import hashlib
import importlib
import re
import sys
from pathlib import Path
from types import ModuleType

from jaxdgp.errors import InputError, unknown

_ENTRY_POINTS = {"dataset": "load", "model": "build", "method": "build"}


def describe_files(folder: Path, function: str) -> dict[str, str]:
    """Name and first docstring line of each file in ``folder`` that defines ``function``."""
    found = {}
    for file in sorted(folder.glob("[!_]*.py")):
        text = file.read_text(encoding="utf-8")
        if re.search(rf"^def {function}\(", text, re.MULTILINE):
            found[file.stem] = (ast.get_docstring(ast.parse(text)) or "").partition("\n")[0]
    return found


@functools.cache
def built_in(kind: str) -> dict[str, str]:
    """Names and descriptions of the built-ins of a kind: dataset, model or method."""
    return describe_files(Path(__file__).parent / f"{kind}s", "default_config")


def is_users(name: str) -> bool:
    """Whether a name points at code outside the package."""
    return "." in name


def short_name(name: str) -> str:
    """A component's name in tables and folder names: ``path/mine.py`` is ``mine``."""
    return Path(name).stem if name.endswith(".py") else name.rpartition(".")[2]


def load(kind: str, name: str) -> ModuleType:
    """The module of a dataset, a model or a method."""
    if not is_users(name):
        if name not in built_in(kind):
            raise unknown(kind, name, built_in(kind))
        return importlib.import_module(f"jaxdgp.{kind}s.{name}")
    if name.endswith(".py"):
        module = load_file(Path(name))
    else:
        try:
            module = importlib.import_module(name)
        except ImportError as error:
            raise InputError(
                f"Cannot import the {kind} '{name}': {error}. Install it, or give path/to/file.py."
            ) from error
    for function in ("default_config", _ENTRY_POINTS[kind]):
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
