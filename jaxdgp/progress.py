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
    shown = sys.stderr.isatty() or "ipykernel" in sys.modules
    logged, count = time.monotonic(), done
    # The pace is taken from the first piece of work on. That one also waits for all that is done
    # only once: compiling, starting workers, frozen features.
    first: tuple[float, int] | None = None

    def advance(amount: int) -> None:
        nonlocal count, logged, first
        count, now, left = count + amount, time.monotonic(), ""
        first = first or ((now, count) if amount else None)
        if total is not None and first and count > first[1]:
            seconds = (now - first[0]) * (total - count) / (count - first[1])
            left = f", {tqdm.format_interval(seconds)} left"
        bar.set_postfix_str(left.removeprefix(", "), refresh=False)
        bar.update(amount)
        if not shown and first and now - logged >= _SECONDS_BETWEEN_LINES:
            logged = now
            if total is None:
                _LOG.info("%s: %d %s", description, count, unit)
            else:
                _LOG.info("%s: %s %d of %d%s", description, unit, count, total, left)

    with tqdm(
        desc=description,
        total=total,
        unit=unit,
        initial=done,
        leave=False,
        unit_scale=unit == "B",
        disable=not shown,
        bar_format="{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}{postfix}]" if total else None,
    ) as bar:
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
