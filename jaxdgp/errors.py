"""The errors that users see, and the checks that word them alike."""

import difflib
import importlib
import math
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the cause and the fix. Exit status 2."""


class MissingExtra(InputError):
    """An optional dependency is not installed."""


class RunFailed(RuntimeError):
    """A run that started and could not give a result. Exit status 1."""


class Interrupted(KeyboardInterrupt):
    """A signal ended the work after progress was saved. Exit status 128 plus the signal."""

    def __init__(self, signal_number: int) -> None:
        super().__init__("Interrupted. Progress is saved: run the same command to go on.")
        self.signal_number = signal_number


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def unknown(what: str, name: object, choices: Iterable[object]) -> InputError:
    """The error for a name that is not among ``choices``, with the nearest one."""
    names = [str(choice) for choice in choices]
    nearest = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return InputError(f"Unknown {what} '{name}'.{hint} Choices: {some(names, 40) or 'none'}.")


def require_choice(what: str, value: object, choices: Iterable[object]) -> None:
    """Refuses a value that is not among ``choices``."""
    choices = list(choices)
    if value not in choices:
        raise unknown(what, value, choices)


def require_range(key: str, value: float, low: float, high: float = math.inf) -> None:
    """Refuses a number outside ``[low, high]``."""
    if not (low <= value <= high and math.isfinite(value)):
        bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{key} must be {bounds}, not {value}.")


def require_positive(key: str, value: float) -> None:
    """Refuses zero and negative numbers."""
    if not 0 < value < math.inf:
        raise InputError(f"{key} must be above 0, not {value}.")


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Imports an optional dependency, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"{purpose} needs {module}, which is not installed. "
            f'In your jaxdgp checkout, run: pip install ".[{extra}]"'
        ) from error
