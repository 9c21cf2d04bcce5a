"""A folder of features, by the keys of their images.

It holds pieces, each written whole or not at all and never changed, so reading takes no lock.
"""

import contextlib
import hashlib
import logging
import pathlib
from collections.abc import Iterator

import numpy as np

from jaxdgp.errors import InputError
from jaxdgp.storage import files
from jaxdgp.storage.locks import FileLock

_LOG = logging.getLogger(__name__)


class Cache:
    """Gathers the features of ``keys``, which are sorted and distinct, from a folder.

    Attributes:
      features: ``[keys, width]``, filled where ``found``.
    """

    def __init__(self, folder: pathlib.Path, keys: np.ndarray, width: int) -> None:
        self._folder, self._keys = files.as_path(folder), keys
        self._seen: set[str] = set()
        self.features = np.empty((len(keys), width), np.float32)
        self.found = np.zeros(len(keys), bool)

    def read(self) -> None:
        """Takes what it lacks from the pieces that it has not looked at yet."""
        for name in sorted({file.name for file in self._folder.glob("*.npz")} - self._seen):
            with discarded_if_damaged(self._folder / name), np.load(self._folder / name) as piece:
                keys = piece["keys"]
                at = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
                if (new := (self._keys[at] == keys) & ~self.found[at]).any():
                    self.features[at[new]] = piece["features"][new]
                    self.found[at[new]] = True
                self._seen.add(name)

    def add(self, at: np.ndarray, features: np.ndarray) -> None:
        """Stores the features of the keys at the positions ``at``."""
        name = f"{self._name(at)}.npz"
        files.write_arrays(self._folder / name, {"keys": self._keys[at], "features": features})
        self.features[at], self.found[at] = features, True
        self._seen.add(name)

    @contextlib.contextmanager
    def claim(self, at: np.ndarray) -> Iterator[bool]:
        """Yields whether these keys are ours to compute, and not a live process's."""
        path = self._folder / f".{self._name(at)}.lock"
        lock = FileLock(path)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            mine = lock.acquire()
        except OSError as error:
            raise InputError(
                f"Cannot keep features in {self._folder}: {error.strerror or error}. Mend that "
                "folder, or set XDG_CACHE_HOME to another."
            ) from error
        except InputError:  # The file system has no locks. They only save work from being redone.
            mine = True
        try:
            yield mine
        finally:
            if mine:
                path.unlink(missing_ok=True)
            lock.release()

    def _name(self, at: np.ndarray) -> str:
        return hashlib.sha256(self._keys[at].tobytes()).hexdigest()[:32]


@contextlib.contextmanager
def discarded_if_damaged(file: files.Path) -> Iterator[None]:
    """Ends the block, and deletes ``file``, if reading it fails. An NPZ file holds checksums."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # Those of zipfile, zlib and NumPy's parser share no base.
        _LOG.warning("Cannot read %s (%s). What it held is computed again.", file, error)
        with contextlib.suppress(OSError):
            file.unlink()
