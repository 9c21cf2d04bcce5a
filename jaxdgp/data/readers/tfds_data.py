"""Reads a prepared tensorflow-datasets dataset, without TensorFlow and without the network."""

import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxdgp.data.checks import warn_once
from jaxdgp.data.folders import data_folder, stamp
from jaxdgp.data.readers.collection import Collection, Pictures
from jaxdgp.data.tables.table import Table
from jaxdgp.errors import InputError, require_choice
from jaxdgp.progress import progress

PREFIX = "tfds:"
_INFO = "dataset_info.json"
_RECORDS_AT_ONCE = 256


def read_tfds(name: str, image: str | None, usual: str | None) -> Collection:
    """All splits together. ``name`` is ``NAME[/CONFIG][:VERSION]``, or the prepared folder."""
    folder = _locate(name)
    files = sorted(folder.iterdir())
    try:
        return _read(folder, image, usual or "image", tuple(files), stamp(files))
    except InputError:
        raise
    # tensorflow-datasets, protobuf and ArrayRecord raise errors of many kinds for damaged files.
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:300]
        raise InputError(
            f"Cannot read the dataset in {folder}: {cause}. Prepare it again."
        ) from error


def _locate(name: str) -> Path:
    """Found on the disk, because asking tensorflow-datasets by name can reach for the network."""
    stem, _, version = name.partition(":")
    home = Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser()
    build = f"tfds build {stem} --file_format=array_record"
    for base in (home / stem, data_folder() / stem, Path(stem).expanduser().absolute()):
        found = [info.parent for depth in range(3) for info in base.glob("*/" * depth + _INFO)]
        found = [each for each in found if each == base or re.fullmatch(r"[\d.]+", each.name)]
        if found := [folder for folder in found if version in ("", folder.name)]:
            break
    else:
        raise InputError(
            f"No prepared dataset '{name}' is in {home} or {data_folder()}. Prepare it with "
            f"`{build}`, which needs TensorFlow, or set TFDS_DATA_DIR to the folder that has it."
        )
    if len(configs := sorted({folder.parent.name for folder in found})) > 1:
        raise InputError(
            f"'{stem}' has several configs: {', '.join(configs)}. Choose one, as in "
            f"{PREFIX}{stem}/{configs[0]}."
        )
    folder = max(found, key=lambda folder: [int(n) for n in re.findall(r"\d+", folder.name)])
    if not any(folder.glob("*.array_record*")):
        raise InputError(
            f"{folder} has no ArrayRecord files, and its own format needs TensorFlow. "
            f"Prepare it with `{build}`."
        )
    return folder


@functools.lru_cache(2)
def _read(
    folder: Path, image: str | None, usual: str, files: tuple[Path, ...], version: str
) -> Collection:
    import tensorflow_datasets as tfds

    builder = tfds.builder_from_directory(folder)
    features = builder.info.features
    images = [key for key, kind in features.items() if isinstance(kind, tfds.features.Image)]
    if image is not None:
        require_choice("image feature", image, images)
    elif len(images) > 1 and usual not in images:
        raise InputError(
            f"{folder} has the images {', '.join(images)}. Choose one with data.image."
        )
    elif images:
        image = usual if usual in images else images[0]
    # Left encoded, so that they are decoded in parallel and exactly as files are.
    decoders = {key: tfds.decode.SkipDecoding() for key in images}
    splits = {
        split: builder.as_data_source(split=split, decoders=decoders)
        for split in sorted(builder.info.splits)
    }

    def records(split: str) -> Iterator[dict[str, Any]]:
        rows = range(len(splits[split]))
        for start in rows[::_RECORDS_AT_ONCE]:
            yield from splits[split].__getitems__(list(rows[start : start + _RECORDS_AT_ONCE]))

    scalars = [key for key, kind in features.items() if kind.shape == ()]
    classes = {
        k: features[k].names for k in scalars if isinstance(features[k], tfds.features.ClassLabel)
    }
    cells: dict[str, list[Any]] = {key: [] for key in scalars}
    names = []
    with progress("Reading", sum(map(len, splits.values())), "record") as advance:
        for split in list(splits):
            rows = [{key: record[key] for key in scalars} for record in records(split)]
            advance(len(rows))
            # Competitions hide the labels of their test split as -1.
            if "label" in classes and all(row["label"] < 0 for row in rows):
                warn_once(f"The split '{split}' of {folder} has no labels, and is left out.")
                del splits[split]
                continue
            names += [f"{split}/{index}" for index in range(len(rows))]
            for key in scalars:
                cells[key] += [row[key] for row in rows]
    if not names:
        raise InputError(f"{folder} has no labelled examples.")
    if len(splits) > 1:
        warn_once(f"The splits {', '.join(splits)} of {folder} are pooled, and split anew.")
    columns = {key: np.array(values) for key, values in cells.items()}
    for key, class_names in classes.items():
        columns[key] = np.array([*class_names, ""])[columns[key]]
    pictures = None
    if image is not None:
        pictures = Pictures(
            origin=f"the feature '{image}' of {folder}",
            names=np.array(names),
            read=lambda: (bytes(record[image]) for split in splits for record in records(split)),
            files=files,
        )
    return Collection(
        table=Table(folder, columns),
        where=lambda row: f"example {names[row]} of {folder}",
        files=files,
        pictures=pictures,
        input_name=image,
    )
