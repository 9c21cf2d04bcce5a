"""One writer a run. A dead process's lock blocks nobody."""

import contextlib
import fcntl
import os
import threading
import time
import uuid
from concurrent.futures import Future, ThreadPoolExecutor

from jaxdgp.errors import InputError, RunFailed
from jaxdgp.storage.files import Path, is_bucket


class FileLock:
    """The operating system's lock on a file, which ends with the process that holds it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    def request(self) -> None:
        """It is taken at once, so there is nothing to ask for ahead."""

    def acquire(self) -> bool:
        descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        except OSError as error:
            os.close(descriptor)
            raise InputError(
                f"Cannot lock {self._path}: {error.strerror}. Mount its file system with locks "
                "(Lustre: -o flock), or choose another --workdir."
            ) from error
        self._descriptor = descriptor
        return True

    def check(self) -> None:
        """Nothing can take this lock from a live process."""

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


class Lease:
    """A lock for a bucket, which has none: an object that its holder keeps rewriting.

    Others watch it change rather than compare clocks. One that stands still for `EXPIRY` seconds
    is taken over. Of two claims within `SETTLE` seconds, the one written last wins.
    """

    RENEWAL, EXPIRY, SETTLE = 5.0, 30.0, 2.0

    def __init__(self, path: Path) -> None:
        self._path = path
        self._token = uuid.uuid4().hex
        self._released = threading.Event()
        self._keeper = threading.Thread(target=self._renew, daemon=True)
        self._request: Future[bool] | None = None

    def _read(self) -> str:
        try:
            return self._path.read_text()
        except FileNotFoundError:
            return ""

    def _is_mine(self) -> bool:
        return self._read().startswith(self._token)

    def _write(self) -> None:
        self._path.write_text(f"{self._token} {time.time_ns()}")

    def _renew(self) -> None:
        while not self._released.wait(self.RENEWAL):
            # A passing fault must not end the renewals, and the client's are no OSError.
            with contextlib.suppress(Exception):
                if not self._is_mine():
                    return
                self._write()

    def request(self) -> None:
        """Starts the wait that `acquire` ends, so that many leases are waited for at once."""
        pool = ThreadPoolExecutor(1)
        self._request = pool.submit(self._take)
        pool.shutdown(wait=False)

    def acquire(self) -> bool:
        request, self._request = self._request, None
        try:
            return request.result() if request else self._take()
        except Exception as error:
            raise RunFailed(
                f"Cannot lock {self._path.parent} for now: {error}. Check the bucket and your "
                "access to it, then run the same command again."
            ) from error

    def _take(self) -> bool:
        first = now = self._read()
        deadline = time.monotonic() + self.EXPIRY
        while now and time.monotonic() < deadline:
            time.sleep(self.RENEWAL / 5)
            now = self._read()
            if now and now != first:
                return False
        self._write()
        time.sleep(self.SETTLE)
        if not self._is_mine():
            return False
        self._keeper.start()
        return True

    def check(self) -> None:
        """Stops a holder that stalled for so long that another took over."""
        if not self._is_mine():
            raise RunFailed(f"Another process took over {self._path.parent}, and will finish it.")

    def release(self) -> None:
        # A lease that cannot be removed expires by itself.
        with contextlib.suppress(Exception):
            if self._request:
                self.acquire()
            if self._keeper.is_alive():
                self._released.set()
                self._keeper.join()
                if self._is_mine():
                    self._path.unlink(missing_ok=True)


def lock_for(folder: Path, name: str = ".lock") -> FileLock | Lease:
    return (Lease if is_bucket(folder) else FileLock)(folder / name)


def busy(folder: Path) -> InputError:
    return InputError(
        f"Another process is writing to {folder}. Wait for it, or choose another --workdir."
    )
