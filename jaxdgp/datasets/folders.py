"""Where data and decoded copies of it lie on this machine."""

import contextlib
import hashlib
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import platformdirs

from jaxdgp.errors import InputError


def cache_folder() -> Path:
    """The user's own cache folder. Unlike the data folder, it is ours to write to."""
    return Path(platformdirs.user_cache_dir("jaxdgp"))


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


@contextlib.contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which becomes ``path`` only if the block ends well."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or mend the folder."
        ) from error
