"""Finds the folder at which the image paths of a table or a list start."""

import os
from collections.abc import Sequence
from pathlib import Path

from jaxdgp.data.checks import warn_once
from jaxdgp.data.readers.tree import subfolders
from jaxdgp.errors import InputError, some

_TRIED_PATHS = 20


def locate(
    names: Sequence[str], listing: Path, given: Path | None, domain: str | None = None
) -> list[Path]:
    """The files that ``listing`` names.

    Args:
      given: ``data.image_path``. Without it, the listing's folder, or else one nearby that fits.
      domain: the name of a folder at which the paths may start, for a list of one domain.
    """
    # What was written on Windows should work anywhere.
    paths = [os.path.expanduser(name.replace("\\", "/")) for name in names]
    tried = paths[:: -(-len(paths) // _TRIED_PATHS)]
    home = given or listing.parent

    def fitting(folders: Sequence[Path]) -> list[Path]:
        if domain:
            own = [each for each in (f / domain for f in folders) if _holds(each, tried) > 0.5]
            if own:
                return own
        return [folder for folder in folders if _holds(folder, tried) > 0.5]

    found = [home] if _holds(home, tried) else fitting([home])
    if not found and not given:
        found = fitting(subfolders(home)) or fitting([home.parent, *subfolders(home.parent)])
        if len(found) == 1 and not domain:
            warn_once(f"The paths in {listing} are taken to start at {found[0]}.")
    if len(found) > 1:
        raise InputError(
            f"The paths in {listing} fit several folders: {some(found)}. "
            "Choose one with data.image_path."
        )
    if not found:
        raise InputError(
            f"The images that {listing} names are not in {home}: there is no such file as "
            f"{home / paths[0]}. Name the folder at which the paths start with data.image_path."
        )
    return [found[0] / path for path in paths]


def _holds(folder: Path, paths: Sequence[str]) -> float:
    """The share of the paths that lead to a file from ``folder``."""
    return sum(os.path.isfile(folder / path) for path in paths) / len(paths)
