"""Decoded pictures, one after another in a file. A stopped job goes on where it stopped."""

import contextlib
import fcntl
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

_LOG = logging.getLogger(__name__)
_PICTURES_BETWEEN_SAVES = 1024


class Entry(NamedTuple):
    """One picture of a spool. One that cannot be read has a ``fault`` and takes no room."""

    digest: int = 0
    height: int = 0
    width: int = 0
    channels: int = 0
    fault: str = ""
    survey: Sequence[float] = ()

    @property
    def length(self) -> int:
        return self.height * self.width * self.channels


@contextlib.contextmanager
def only_writer(folder: Path) -> Iterator[None]:
    """Waits for any other process that writes to ``folder``: a study's workers start together."""
    descriptor = os.open(folder / ".lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _LOG.info("Waiting for another process, which is decoding into %s", folder)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def fill(
    file: Path, count: int, produce: Callable[[int], Iterable[tuple[Entry, bytes]]]
) -> list[Entry]:
    """Completes a spool, and returns its entries.

    Args:
      file: of the pixels. The entries are logged beside it.
      count: how many pictures it is to hold.
      produce: given the number that it holds already, yields the rest.
    """
    log_file = file.with_suffix(".log")
    entries, logged = _saved(file, log_file)
    if len(entries) == count:
        return entries
    with open(file, "ab") as spool, open(log_file, "ab") as log:
        spool.truncate(sum(entry.length for entry in entries))
        log.truncate(logged)
        saved = len(entries)
        for entry, values in produce(saved):
            spool.write(values)
            entries.append(entry)
            if len(entries) in (saved + _PICTURES_BETWEEN_SAVES, count):
                # The log must never promise pixels that a power cut could lose.
                spool.flush()
                os.fsync(spool.fileno())
                log.write(json.dumps(entries[saved:]).encode() + b"\n")
                log.flush()
                saved = len(entries)
    return entries


def discard(file: Path) -> None:
    file.with_suffix(".log").unlink(missing_ok=True)
    file.unlink(missing_ok=True)


def _saved(file: Path, log_file: Path) -> tuple[list[Entry], int]:
    """The entries that are whole in both files, and the length of their lines in the log."""
    entries: list[Entry] = []
    logged = 0
    with contextlib.suppress(FileNotFoundError, ValueError, TypeError), open(log_file, "rb") as log:
        room = file.stat().st_size
        for line in log:
            more = [Entry(*fields) for fields in json.loads(line)]
            room -= sum(entry.length for entry in more)
            if room < 0 or not line.endswith(b"\n"):
                break
            entries += more
            logged += len(line)
    return entries, logged
