"""Where data lies on this machine, and whether it has changed."""

import contextlib
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from jaxdgp.storage.files import cache_folder


def data_folder() -> Path:
    """``$JAXDGP_DATA_DIR``, or a folder in the user's cache. It may be read-only."""
    return Path(os.environ.get("JAXDGP_DATA_DIR") or cache_folder() / "data").expanduser()


def stamp(files: Iterable[str | Path]) -> str:
    """Text that changes whenever one of the files does, found without reading them."""
    digest = hashlib.sha256()
    for file in files:
        with contextlib.suppress(OSError, ValueError):
            stat = os.stat(file)
            # Copying and unpacking can keep a file's modification time, but not its change time.
            times = (stat.st_mtime_ns, stat.st_ctime_ns)
            digest.update(ascii((os.path.abspath(file), stat.st_size, times)).encode())
    return digest.hexdigest()
