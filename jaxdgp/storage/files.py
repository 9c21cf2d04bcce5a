"""Reads and writes the files of a work folder, so that each appears whole or not at all."""

import contextlib
import io
import itertools
import json
import os
import pathlib
import stat
import tokenize
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any, TypeVar

import numpy as np
import platformdirs
from etils.epath import Path as Path

from jaxdgp.errors import InputError, RunFailed, import_extra, require_choice

PathLike = str | os.PathLike[str]
_AnyPath = TypeVar("_AnyPath", Path, pathlib.Path)

# Where a work folder keeps what was found damaged. Nothing in it is ever read or deleted.
DAMAGED = "damaged"
_SHARE = "JAXDGP_SHARE"
# RuntimeError is how zipfile reports a password or an unknown compression.
_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, tokenize.TokenError


def is_bucket(path: PathLike) -> bool:
    return "://" in os.fspath(path)


def as_path(path: PathLike) -> Path:
    """An absolute path on a disk, or a bucket's address."""
    if not is_bucket(path):
        return Path(os.path.abspath(os.path.expanduser(path)))
    if not os.fspath(path).startswith("gs://"):
        raise InputError(f"Cannot use {path}. Give a folder on a disk, or gs://BUCKET/FOLDER.")
    import_extra("gcsfs", "gcs", "A bucket")
    # Wherever TensorFlow is installed, etils would import it and reach the bucket its way.
    os.environ.setdefault("EPATH_USE_TF", "0")
    # The client would remember each listing for good, and so never see other workers' files.
    settings = import_extra("fsspec", "gcs", "A bucket").config.conf
    settings.setdefault("gcs", {}).setdefault("use_listings_cache", False)
    return Path(path)


def make_workdir(path: PathLike, flag: str = "--workdir") -> Path:
    """Creates a work folder, and proves that it can be written before any long work starts."""
    folder = as_path(path)
    personal_mode()
    probe = folder / f".probe-{uuid.uuid4().hex}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe.write_bytes(b"jaxdgp")
        probe.unlink()
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror or error}. Choose another {flag}."
        ) from error
    return folder


def personal_mode() -> int:
    """The permissions of a folder with data about persons: its owner's, or also its group's."""
    share = os.environ.get(_SHARE) or "owner"
    require_choice(f"value of {_SHARE}", share, ("owner", "group"))
    return 0o770 if share == "group" else 0o700


def make_personal(folder: Path) -> None:
    """Creates a folder for data about persons, or closes one. A bucket has rules of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    if not is_bucket(folder) and (status := os.stat(folder)).st_uid == os.geteuid():
        os.chmod(folder, personal_mode() | status.st_mode & stat.S_ISGID)


def close_tree(folder: Path) -> None:
    """Gives what a library has written the permissions of data about persons."""
    for parent, _, names in os.walk(folder):
        make_personal(Path(parent))
        for name in names:
            os.chmod(os.path.join(parent, name), personal_mode() & 0o666)


def entries(folder: Path) -> list[Path]:
    """What a folder holds: nothing if it does not exist, and an error if it cannot be listed.

    ``exists()`` would not do, since it answers "no" to a disk's passing fault too.
    """
    try:
        return list(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise unreadable(folder, error) from error


def read_if_there(path: Path) -> bytes | None:
    """A file's content, or None if there is no such file. Any other fault is an error."""
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise unreadable(path, error) from error


def unreadable(path: PathLike, error: OSError) -> RunFailed:
    """The error for a file that may be sound, and that the system will not give us for now."""
    return RunFailed(
        f"Cannot read {path} for now: {error.strerror or error}. Nothing was deleted. Check the "
        "disk and its permissions, then run the same command again."
    )


def copy_tree(source: Path, target: Path) -> None:
    """Copies a file or a folder, between disks and buckets."""
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
        for entry in source.iterdir():
            copy_tree(entry, target / entry.name)
    else:
        target.write_bytes(source.read_bytes())


def remove(path: Path) -> None:
    """Removes a file or a folder."""
    if path.is_dir():
        path.rmtree()
    else:
        path.unlink(missing_ok=True)


def set_aside(folder: Path, paths: Iterable[Path], under: str = DAMAGED) -> Path:
    """Moves files to a new place in ``folder/under``, and returns that place."""
    taken = {entry.name for entry in entries(folder / under)}
    place = folder / under / next(str(n) for n in itertools.count(1) if str(n) not in taken)
    for path in (path for path in paths if path.exists()):
        if is_bucket(path):
            copy_tree(path, place / path.name)
            remove(path)
        else:
            make_personal(place.parent)
            place.mkdir(exist_ok=True)
            path.rename(place / path.name)
    return place


def cache_folder() -> pathlib.Path:
    """The user's own cache folder. It holds their images and features, so nobody else may enter."""
    folder = pathlib.Path(platformdirs.user_cache_dir("jaxdgp"))
    # Whoever needs to write there says so if that fails.
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
    return folder


@contextlib.contextmanager
def drafted(
    path: _AnyPath, failure: type[Exception] = RunFailed, *, personal: bool = False
) -> Iterator[_AnyPath]:
    """Yields a draft to write, which becomes ``path`` only if the block ends well.

    A bucket has no rename, but publishes an object only when complete.

    Args:
      personal: whether it holds data about persons, which others may not read.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if is_bucket(path):
            yield path
            return
        draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
        try:
            if personal:
                os.close(os.open(draft, os.O_CREAT | os.O_EXCL, 0o600))
                os.chmod(draft, personal_mode() & 0o666)
            yield draft
            with open(draft, "r+b") as file:
                os.fsync(file.fileno())
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise failure(
            f"Cannot write {path}: {error.strerror or error}. Earlier files are unharmed. "
            "Free some space or mend the folder, then run the same command again."
        ) from error


def write_bytes(path: Path, data: bytes, *, personal: bool = False) -> None:
    with drafted(path, personal=personal) as draft:
        draft.write_bytes(data)


def write_text(path: Path, text: str, *, personal: bool = False) -> None:
    write_bytes(path, text.encode("utf-8"), personal=personal)


def write_json(path: Path, value: Any, *, personal: bool = False) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n", personal=personal)


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray], *, personal: bool = True) -> None:
    """Writes an NPZ file that holds no pickle. Most hold a value for each record."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compresslevel=1) as archive:
        for name, given in arrays.items():
            array = np.asarray(given)
            # Floats barely shrink, and slowly.
            is_float = array.dtype.kind == "f"
            archive.compression = zipfile.ZIP_STORED if is_float else zipfile.ZIP_DEFLATED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    write_bytes(path, buffer.getvalue(), personal=personal)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Reads an NPZ file that `write_arrays` wrote."""
    return unpack_arrays(path, read_bytes(path))


def unpack_arrays(path: Path, data: bytes) -> dict[str, np.ndarray]:
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            return dict(archive)
    except _DAMAGE as error:
        raise InputError(f"Cannot read {path}: {error}. Restore it from a copy.") from error


@contextlib.contextmanager
def users_archive(path: PathLike) -> Iterator[zipfile.ZipFile]:
    """Opens an NPZ file that anyone may have made. Faults in reading it get one clear message."""
    try:
        with as_path(path).open("rb") as file, zipfile.ZipFile(file) as archive:
            yield archive
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _DAMAGE as error:
        raise InputError(
            f"{path} is not a sound NPZ file: {error}. Write it again with numpy.savez."
        ) from error


def read_array_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """An NPY file's shape, whether it is stored by column, and its type. Nothing is unpacked."""
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def refuse_pickle(path: PathLike, name: str, dtype: np.dtype) -> None:
    if dtype.hasobject:
        raise InputError(
            f"The array '{name}' of {path} is pickled, and opening a pickle can run any code. "
            "Save it as numbers or, with .astype(str), as text."
        )


def with_tuples(values: Mapping[str, Any]) -> dict[str, Any]:
    """Values read from JSON, which turns tuples into lists."""
    return {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def read_json(path: Path) -> Any:
    data = read_bytes(path)
    try:
        return json.loads(data)
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}. Mend or restore it.") from error


def kind_of(folder: Path) -> str | None:
    """Whose results a folder holds: ``study``, ``run``, ``audit`` or ``choice``."""
    kinds = ("study", "run", "audit", "choice")
    return next((kind for kind in kinds if (folder / f"{kind}.json").exists()), None)


def refuse_other_kinds(folder: Path, kind: str, ours: Iterable[str] = ()) -> None:
    """Refuses another command's folder, and one in which a user's file has a name of ``ours``."""
    # The record is the first to appear, so it is looked for last: another command may be landing.
    taken = [name for name in ours if (folder / name).exists()]
    if (found := kind_of(folder)) not in (None, kind):
        raise InputError(f"{folder} holds the results of one {found}. Choose another --workdir.")
    if taken and found is None:
        raise InputError(
            f"{folder} holds {taken[0]}, which no {kind} wrote. Choose another --workdir, so that "
            "nothing there is overwritten."
        )
