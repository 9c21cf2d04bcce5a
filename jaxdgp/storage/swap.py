"""Replaces several files of a folder together, and leaves its other files alone.

The new files are written to a draft inside the folder. One write of the folder's record then
commits to them. A stop before it leaves the old files whole. After it, whoever next locks the
folder moves the rest into place. At no time does the folder show files of both.
"""

import contextlib
import logging
import os
import re
import shutil
import uuid
from collections.abc import Callable, Collection, Iterator

from jaxdgp.errors import InputError, RunFailed
from jaxdgp.storage import files, formats
from jaxdgp.storage.locks import FileLock, Lease, busy, lock_for

_LOG = logging.getLogger(__name__)
_DRAFT = re.compile(r"\.draft-[0-9a-f]{32}")
# A folder may come from someone else, so its record may name nothing outside it.
_INSIDE = re.compile(r"(?:(?:tables|figures)/)?\.?\w[\w.-]*")


class LockedFolder:
    """A folder that this process alone may write. `locked` makes one."""

    def __init__(self, path: files.Path, kind: str, lock: FileLock | Lease) -> None:
        self.path, self._kind, self._lock = path, kind, lock
        self._record = path / f"{kind}.json"

    def replace(self, old: Collection[str], write: Callable[[files.Path], object]) -> None:
        """Puts what ``write`` writes to an empty folder, its record too, in place of ``old``."""
        draft, committed = self.path / f".draft-{uuid.uuid4().hex}", False
        try:
            write(draft)
            self._lock.check()
            new = list(_names_in(draft))
            for name in new:
                (self.path / name).parent.mkdir(exist_ok=True)
                if name not in old:
                    _set_aside(self.path / name, draft / name)
            plan = {"draft": draft.name, "new": new, "stale": sorted(set(old) - set(new))}
            formats.write_record(self._record, {"status": "replacing", **plan})
            committed = True
            self._move_in()
        except BaseException as error:
            cause = error if isinstance(error, OSError) else error.__cause__
            if committed or self._plan().get("draft") == draft.name:
                self.settle()
                if isinstance(cause, OSError):
                    return
                raise
            with contextlib.suppress(OSError):
                _remove(draft)
            if not isinstance(cause, OSError):
                raise
            raise RunFailed(
                f"Cannot write to {self.path}: {cause.strerror or cause}. What it held is "
                "unchanged. Free some space or mend the folder, then run the same command again."
            ) from error

    def settle(self) -> None:
        """Finishes a replacement that was committed to, and drops the drafts of any others."""
        try:
            self._move_in()
        except OSError as error:
            raise RunFailed(
                f"Cannot move the new {self._kind} into place in {self.path}: "
                f"{error.strerror or error}. It is stored whole. Mend the folder, then run "
                f"`jaxdgp report {self.path}` to finish."
            ) from error

    def _plan(self) -> dict:
        record = formats.read_record(self._record) if self._record.exists() else {}
        return record if record.get("status") == "replacing" else {}

    def _move_in(self) -> None:
        plan = self._plan()
        if _DRAFT.fullmatch(str(plan.get("draft"))):
            draft = self.path / plan["draft"]
            new, stale = (list(filter(_INSIDE.fullmatch, plan[key])) for key in ("new", "stale"))
            waiting = [n for n in new if n != self._record.name and (draft / n).exists()]
            for name in (*stale, *waiting):
                (self.path / name).unlink(missing_ok=True)
            for name in (*waiting, self._record.name):
                if (draft / name).exists():
                    _move(draft / name, self.path / name)
        with contextlib.suppress(OSError):
            for entry in files.entries(self.path):
                if _DRAFT.fullmatch(entry.name):
                    _remove(entry)


@contextlib.contextmanager
def locked(path: files.Path, kind: str) -> Iterator[LockedFolder]:
    """Locks the folder whose record is ``KIND.json``, and settles what a stop left in it."""
    lock = lock_for(path)
    try:
        mine = lock.acquire()
    except OSError as error:
        raise InputError(f"Cannot lock {path}: {error.strerror or error}.") from error
    if not mine:
        raise busy(path)
    try:
        folder = LockedFolder(path, kind, lock)
        folder.settle()
        yield folder
    finally:
        # A lease that cannot be handed back runs out by itself.
        with contextlib.suppress(OSError):
            lock.release()


def _names_in(folder: files.Path) -> Iterator[str]:
    for entry in sorted(files.entries(folder)):
        if entry.is_dir():
            yield from (f"{entry.name}/{name}" for name in _names_in(entry))
        else:
            yield entry.name


def _set_aside(theirs: files.Path, ours: files.Path) -> None:
    """Renames a file of the user's that has the name of a new one."""
    if theirs.exists() and (theirs.is_dir() or theirs.read_bytes() != ours.read_bytes()):
        aside = theirs.with_name(f"{theirs.stem}.kept-{uuid.uuid4().hex[:6]}{theirs.suffix}")
        _move(theirs, aside)
        _LOG.warning("%s was in the way, and is now %s.", theirs, aside.name)


def _move(source: files.Path, target: files.Path) -> None:
    if files.is_bucket(source):
        target.write_bytes(source.read_bytes())
        source.unlink()
    else:
        # Unlike a rename, this also reaches a `figures` that links to another disk.
        shutil.move(os.fspath(source), os.fspath(target))


def _remove(draft: files.Path) -> None:
    if files.is_bucket(draft):
        for name in list(_names_in(draft)):
            (draft / name).unlink()
    else:
        shutil.rmtree(draft)
