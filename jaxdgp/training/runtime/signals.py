"""Turns SIGTERM and Ctrl-C into an orderly stop."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

from jaxdgp.errors import Interrupted


@contextlib.contextmanager
def _handling(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, signal.SIG_DFL if old is None else old)


def raising() -> contextlib.AbstractContextManager[None]:
    """Within it, a signal raises `Interrupted` at once."""

    def handler(number: int, _: FrameType | None) -> None:
        raise Interrupted(number)

    return _handling(handler)


@contextlib.contextmanager
def deferred() -> Iterator[Callable[[], int]]:
    """Within it, a signal is only noted; a second Ctrl-C raises. Yields its number, or 0."""
    received = 0

    def handler(number: int, _: FrameType | None) -> None:
        nonlocal received
        if received == number == signal.SIGINT:
            raise Interrupted(number)
        received = number

    with _handling(handler):
        yield lambda: received
