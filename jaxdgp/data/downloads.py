"""Finds a public data file on this machine, or fetches it from its publisher."""

import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from jaxdgp.data.folders import data_folder
from jaxdgp.errors import InputError
from jaxdgp.progress import progress
from jaxdgp.storage.files import cache_folder, drafted

_LOG = logging.getLogger(__name__)
_TIMEOUT_SECONDS = 30


class _Failed(Exception):
    """One address did not give the file. The message says how."""


def fetch(name: str, urls: Sequence[str], sound: Callable[[Path], bool]) -> Path:
    """The file ``name`` of the data folder, downloaded if it is not there.

    Args:
      name: its path under the data folder. One that ends in ``.gz`` may also lie there unpacked.
      urls: addresses to try in turn.
      sound: whether a downloaded file is the right one. No other is kept.
    """
    wanted, spare = data_folder() / name, cache_folder() / "data" / name
    for path in (wanted, spare):
        for candidate in (Path(str(path).removesuffix(".gz")), path):
            if os.path.isfile(candidate):
                return candidate
    nearest = next(folder for folder in wanted.absolute().parents if os.path.exists(folder))
    path = wanted if os.access(nearest, os.W_OK) else spare
    failures = []
    for url in urls:
        _LOG.info("Downloading %s to %s", url, path)
        try:
            with drafted(path, InputError) as draft:
                _download(url, draft, path.name)
                if not sound(draft):
                    raise _Failed("the download is damaged: its checksum is wrong")
        except _Failed as failure:
            failures.append(f"\n  {url}: {failure}")
        else:
            return path
    raise InputError(
        f"{name} is not in {data_folder()} and could not be downloaded.{''.join(failures)}\n"
        f"Try again, or fetch the file by hand and put it at {wanted}, "
        "or point JAXDGP_DATA_DIR at a folder that has it."
    )


def _download(url: str, draft: Path, label: str) -> None:
    import requests

    try:
        response = requests.get(url, stream=True, timeout=_TIMEOUT_SECONDS)
    except requests.Timeout as error:
        raise _Failed(f"no answer within {_TIMEOUT_SECONDS} seconds") from error
    except requests.exceptions.SSLError as error:
        raise _Failed("the server's certificate could not be checked") from error
    except requests.RequestException as error:
        raise _Failed("the connection was refused, or the server cannot be reached") from error
    with response:
        if response.status_code in (404, 410):
            raise _Failed(f"the file is missing from the server (HTTP {response.status_code})")
        if not response.ok:
            raise _Failed(f"the server refused the request (HTTP {response.status_code})")
        length = response.headers.get("Content-Length", "")
        total = int(length) if length.isdigit() else None
        with open(draft, "wb") as file, progress(label, total, "B") as advance:
            try:
                for chunk in response.iter_content(1 << 16):
                    advance(file.write(chunk))
            except requests.RequestException as error:
                raise _Failed("the download was cut off") from error
