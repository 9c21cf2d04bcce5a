"""A user's images as a dataset's rows: decoded, cleared of copies, and rotated on request."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.data.checks import named_targets, warn_once
from jaxdgp.data.images import duplicates
from jaxdgp.data.images.decoding import derive
from jaxdgp.data.images.geometry import rotate
from jaxdgp.data.images.pixels import imagenet_format
from jaxdgp.data.images.rotations import parse_angles
from jaxdgp.data.images.scans import Window
from jaxdgp.data.images.windows import decode_windowed
from jaxdgp.data.readers.collection import Collection, Pictures
from jaxdgp.seeding import generator

# With no `data.image_size`, images keep their side within these bounds.
SIDES = (16, 64)


@dataclasses.dataclass(frozen=True)
class Rows:
    """The dataset's rows before they are split.

    Attributes:
      origins: each one's row in the collection.
      stored: its row in the decoded images.
      twins: equal for copies and rotations of one picture.
      window: through which scans were decoded.
    """

    origins: np.ndarray
    domains: np.ndarray
    stored: np.ndarray | None = None
    twins: np.ndarray | None = None
    window: Window | None = None


def image_rows(
    pictures: Pictures,
    config: ConfigDict,
    domains: np.ndarray | None,
    sources: Sequence[str],
    patients: np.ndarray | None,
    notes: list[str],
) -> tuple[np.ndarray, Rows]:
    """The decoded images, and the rows made of them. Without ``domains``, one for each angle."""
    side = config.image_size or SIDES[1]
    in_source = np.full(len(pictures.names), True) if domains is None else np.isin(domains, sources)
    decoded, window = decode_windowed(pictures, side, config.window, in_source, patients, notes)
    images, order, hashes, _ = decoded
    if np.asarray(images)[:256].max() <= 16:
        warn_once(
            "The images are all but black. If they hold 12 bits in 16-bit colour files, save them "
            "as grey, or scale them to the full range."
        )
    stored, sets = np.arange(len(order)), duplicates.copies(hashes)
    if sets and domains is not None:
        # Copies are equal, so their rows may be put in an order that no form of data changes.
        order = order[np.lexsort((domains[order], hashes))]
    if sets and config.drop_duplicates:
        stored = np.unique(hashes, return_index=True)[1]
        notes.append(warn_once(f"{len(order) - len(stored)} duplicate images were left out."))
    elif sets:
        names = pictures.names[order]
        if domains is not None:
            targets = named_targets(config, domains)
            roles = (np.isin(domains[order], role) for role in (sources, targets))
            duplicates.refuse_copies_in_targets(sets, names, *roles)
        notes.append(duplicates.note_copies(sets, names))
    if domains is not None:
        return images, Rows(order[stored], domains[order[stored]], stored, hashes[stored], window)
    angles = parse_angles(config.rotations)
    turns = [generator(config.seed, f"order {a}").permutation(stored) for a in angles.values()]
    domains, stored = np.repeat(list(angles), len(stored)), np.concatenate(turns)
    return images, Rows(order[stored], domains, stored, hashes[stored], window)


def image_inputs(
    collection: Collection, config: ConfigDict, images: np.ndarray, rows: Rows, used: np.ndarray
) -> dict[str, Any]:
    """The ``inputs``, ``ids``, ``image`` and ``encoding`` of the rows ``used``."""
    assert collection.pictures is not None
    assert rows.stored is not None
    assert rows.window is not None
    ids, angles = collection.pictures.names[rows.origins[used]], None
    if config.rotations:
        ids = np.strings.add(np.strings.add(rows.domains[used], "/"), ids)
        angles = rows.domains[used].astype(float)
    size = config.image_size or max(images.shape[1], SIDES[0])
    return {
        "inputs": derive(images, rows.stored[used], rotate, angles),
        "ids": ids,
        "image": imagenet_format(images, size, config.flip),
        "encoding": {"input": collection.input_name, "window": rows.window._asdict()},
    }
