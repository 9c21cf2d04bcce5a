"""Progress bars on a terminal and in a notebook, and plain log lines anywhere else."""

import contextlib
import logging
import math
import sys
import time
from collections.abc import Callable, Iterator

from tqdm import tqdm

_LOG = logging.getLogger(__name__)
_SECONDS_BETWEEN_LINES = 30


@contextlib.contextmanager
def progress(
    description: str, total: int | None, unit: str, done: int = 0
) -> Iterator[Callable[[int], object]]:
    """Shows progress and time left. Yields a function to call with each amount of work done."""
    if sys.stderr.isatty() or "ipykernel" in sys.modules:
        scale = unit == "B"
        with tqdm(
            desc=description, total=total, unit=unit, initial=done, leave=False, unit_scale=scale
        ) as bar:
            yield bar.update
        return
    started = logged = time.monotonic()
    count = done

    def advance(amount: int) -> None:
        nonlocal count, logged
        count += amount
        now = time.monotonic()
        if now - logged >= _SECONDS_BETWEEN_LINES and count > done:
            logged = now
            if total is None:
                _LOG.info("%s: %d %s", description, count, unit)
            else:
                left = tqdm.format_interval((now - started) * (total - count) / (count - done))
                _LOG.info("%s: %s %d of %d, %s left", description, unit, count, total, left)

    yield advance


@contextlib.contextmanager
def silenced(*names: str, below: float = math.inf) -> Iterator[None]:
    """Within it, these loggers say nothing, or nothing under the level ``below``."""
    loggers = [logging.getLogger(name) for name in names]

    def drop(record: logging.LogRecord) -> bool:
        return record.levelno >= below

    for logger in loggers:
        logger.addFilter(drop)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(drop)
