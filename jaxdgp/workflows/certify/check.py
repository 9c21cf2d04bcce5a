"""What a check is."""

from collections.abc import Callable
from typing import NamedTuple

import jax

from jaxdgp.timing import Row


class Skipped(Exception):
    """Raised by a check that this machine cannot make, with the reason."""


class Check(NamedTuple):
    """``run`` returns its figures. With an ``error`` above its ``tolerance``, the check fails."""

    name: str
    run: Callable[[], Row]


def in_miniature() -> bool:
    return jax.default_backend() == "cpu"
