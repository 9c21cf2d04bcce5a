"""Your own data: a folder tree, a manifest, a table, an NPZ file or a tfds dataset.

See docs/own-data.md.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxdgp.datasets import columns, duplicates, features, suspects
from jaxdgp.datasets.checks import LARGEST_SIDE, warn_once
from jaxdgp.datasets.collection import Collection, Pictures
from jaxdgp.datasets.decoding import decode_cached, derive, imagenet_format
from jaxdgp.datasets.forms import FORMS, read_collection
from jaxdgp.datasets.geometry import rotate
from jaxdgp.datasets.roles import choose_roles, in_order, rows_in_use
from jaxdgp.datasets.rotations import parse_angles
from jaxdgp.datasets.splits import generator, link, split_rows
from jaxdgp.errors import InputError, require_choice, require_range
from jaxdgp.types import TRAIN, Dataset

# With no `data.image_size`, images keep their side within these bounds.
_SIDES = (16, 64)
_IMAGE_KEYS = ("image_size", "flip", "rotations", "drop_duplicates")


def default_config() -> ConfigDict:
    return ConfigDict(
        {
            "path": placeholder(str),
            "label": "label",
            "domain": "domain",
            "group": placeholder(str),
            "object": placeholder(str),
            "image": placeholder(str),
            "attributes": (),
            "ignore": (),
            "categorical": (),
            "negative": (),
            "sources": (),
            "targets": (),
            "rotations": (),
            "target_objects": "fresh",
            "val_fraction": 0.2,
            "test_fraction": 0.2,
            "per_domain": placeholder(int),
            "image_size": placeholder(int),
            "flip": False,
            "drop_duplicates": False,
        }
    )


def _read(config: ConfigDict) -> Collection:
    if not config.path:
        raise InputError(
            f"Say where the data is with --config.data.path (in a study, --config.run.data.path): "
            f"{FORMS}."
        )
    expect = (config.label,) if config.rotations else (config.label, config.domain)
    return read_collection(config.path, expect, config.image, config.ignore)


def files(config: ConfigDict) -> Sequence[Path]:
    return _read(config).files


def domain_names(config: ConfigDict) -> tuple[str, ...]:
    if config.rotations:
        return tuple(parse_angles(config.rotations))
    return in_order(_domains(_read(config), config))


def _domains(collection: Collection, config: ConfigDict) -> np.ndarray:
    try:
        columns.find_column(collection, "domain", config.domain)
    except InputError as error:
        hint = (
            " Or make domains by rotation: data.rotations=0,15,30." if collection.pictures else ""
        )
        raise InputError(f"{error}{hint}") from None
    return columns.filled(collection, "domain", config.domain)


def _check(collection: Collection, config: ConfigDict) -> None:
    """Refuses values out of range, and keys that this form of data would ignore."""
    require_range("data.val_fraction", config.val_fraction, 0.001, 0.9)
    require_range("data.test_fraction", config.test_fraction, 0.001, 0.95 - config.val_fraction)
    require_choice("data.target_objects", config.target_objects, ("fresh", "same"))
    if config.image_size is not None:
        require_range("data.image_size", config.image_size, 1, LARGEST_SIDE)
    for name in config.ignore:
        columns.find_column(collection, "ignore", name)
    idle = dict.fromkeys(_IMAGE_KEYS * (collection.pictures is None), "the data has no images")
    if collection.pictures is not None or collection.features is not None:
        idle["categorical"] = "the data is not a table of features"
    if collection.input_name is None:
        idle["image"] = "a folder tree has no other inputs"
    if config.rotations:
        idle |= dict.fromkeys(("domain", "object"), "data.rotations makes domains and objects")
    for key, reason in idle.items():
        if config[key] != default_config()[key]:
            raise InputError(f"data.{key} has no effect, since {reason}. Leave it out.")
    label = columns.find_column(collection, "label", config.label)
    if not config.rotations and label == collection.table.find(config.domain):
        raise InputError(f"data.label and data.domain both name '{label}'. Give two columns.")


@dataclasses.dataclass(frozen=True)
class _Rows:
    """The dataset's rows before they are split.

    Attributes:
      origins: each one's row in the collection.
      stored: its row in the decoded images.
      twins: equal for copies and rotations of one picture.
    """

    origins: np.ndarray
    domains: np.ndarray
    stored: np.ndarray | None = None
    twins: np.ndarray | None = None


def load(config: ConfigDict) -> Dataset:
    collection = _read(config)
    _check(collection, config)
    found = None if config.rotations else _domains(collection, config)
    labels, class_names = columns.read_labels(collection, config)
    groups = columns.read_groups(collection, config)
    objects = columns.read_objects(collection, config)
    attributes = columns.read_attributes(collection, config)
    sources, targets = choose_roles(
        config, domain_names(config) if found is None else in_order(found)
    )

    notes: list[str] = []
    if collection.pictures is None:
        assert found is not None
        rows = _Rows(np.arange(len(labels)), found)
    else:
        images, rows = _image_rows(collection.pictures, config, found, sources, notes)
        objects = collection.pictures.names if config.rotations else objects
    labels = labels[rows.origins]
    groups, objects = (None if each is None else each[rows.origins] for each in (groups, objects))
    units = link(len(labels), [groups, objects, rows.twins])
    shares = config.val_fraction, config.test_fraction
    splits = split_rows(rows.domains, labels, units, config.seed, *shares)
    used = rows_in_use(config, sources, rows.domains, labels, splits)

    details: dict[str, Any]
    if collection.pictures is None:
        own = used[np.isin(rows.domains[used], sources)]
        details = _features(collection, config, labels, own, own[splits[own] == TRAIN], notes)
        if "categories" in details["encoding"]:
            # A site that spells its categories its own way would otherwise lose them in silence.
            unseen = np.setdiff1d(used, own)
            for message in features.unknown_categories(
                collection.table, details["encoding"], unseen, 0.1
            ):
                warn_once(message)
        details |= {key: details[key][used] for key in ("inputs", "ids")}
    else:
        details = _images(collection, config, images, rows, used)
    dataset = Dataset(
        labels=labels[used],
        domains=rows.domains[used],
        splits=splits[used],
        class_names=class_names,
        sources=sources,
        targets=targets,
        objects=None if objects is None else objects[used],
        groups=None if groups is None else groups[used],
        attributes={name: values[rows.origins[used]] for name, values in attributes.items()},
        title=Path(config.path).stem or "Own data",
        **details,
    )
    target_objects = _target_objects(dataset, config, notes)
    return dataclasses.replace(dataset, target_objects=target_objects, notes=tuple(notes))


def _image_rows(
    pictures: Pictures,
    config: ConfigDict,
    domains: np.ndarray | None,
    sources: Sequence[str],
    notes: list[str],
) -> tuple[np.ndarray, _Rows]:
    images, order, hashes = decode_cached(pictures, config.image_size or _SIDES[1])
    if np.asarray(images)[:256].max() <= 16:
        warn_once(
            "The images are all but black. If they hold 12 bits in 16-bit files, scale them to "
            "the full range."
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
            roles = (np.isin(domains[order], role) for role in (sources, config.targets))
            duplicates.refuse_copies_in_targets(sets, names, *roles)
        # The note goes into the report, so only the warning names files.
        note = f"{len(sets)} images have duplicates, which stay on the same side of the split"
        warn_once(f"{note}:{duplicates.name_copies(sets, names)}")
        notes.append(f"{note}.")
    if domains is not None:
        return images, _Rows(order[stored], domains[order[stored]], stored, hashes[stored])
    angles = parse_angles(config.rotations)
    turns = [generator(config.seed, f"order {a}").permutation(stored) for a in angles.values()]
    domains, stored = np.repeat(list(angles), len(stored)), np.concatenate(turns)
    return images, _Rows(order[stored], domains, stored, hashes[stored])


def _images(
    collection: Collection, config: ConfigDict, images: np.ndarray, rows: _Rows, used: np.ndarray
) -> dict[str, Any]:
    assert collection.pictures is not None
    assert rows.stored is not None
    ids, angles = collection.pictures.names[rows.origins[used]], None
    if config.rotations:
        ids = np.strings.add(np.strings.add(rows.domains[used], "/"), ids)
        angles = rows.domains[used].astype(float)
    size = config.image_size or max(images.shape[1], _SIDES[0])
    return {
        "inputs": derive(images, rows.stored[used], rotate, angles),
        "ids": ids,
        "image": imagenet_format(images, size, config.flip),
        "encoding": {"input": collection.input_name},
    }


def _features(
    collection: Collection,
    config: ConfigDict,
    labels: np.ndarray,
    source_rows: np.ndarray,
    training_rows: np.ndarray,
    notes: list[str],
) -> dict[str, Any]:
    table = collection.table
    if collection.features is not None:
        numbers = features.fit_numbers(collection.features[training_rows])
        return {
            "inputs": features.encode_numbers(collection.features, numbers),
            "ids": np.arange(len(table)),
            "encoding": {"input": collection.input_name, "numbers": numbers},
        }
    keys = ("label", "domain", "group", "object")
    taken = [columns.find_column(collection, key, config[key]) for key in keys if config[key]]
    ignored = [columns.find_column(collection, "ignore", name) for name in config.ignore]
    categorical = [columns.find_column(collection, "categorical", n) for n in config.categorical]
    kept, id_column = [], None
    for column in (name for name in table.columns if name not in taken):
        is_id = column not in categorical and suspects.is_id(table, column, source_rows)
        if is_id and id_column is None and features.are_ids(table, column):
            id_column = column
        if column in ignored:
            continue
        if is_id:
            note = f"The column '{column}' looks like an id, and is left out."
            if not config.group and not features.are_ids(table, column):
                note += (
                    " It repeats: if it names patients, set data.group to keep their rows together."
                )
            notes.append(warn_once(note))
            continue
        kept.append(column)
        if suspects.gives_label_away(table, column, labels, source_rows):
            doubt = "gives the label away"
        elif column not in categorical and suspects.is_named_as_id(column):
            doubt = "is named like an id"
        else:
            continue
        advice = "It is used as a feature: add it to data.ignore if it should not be."
        notes.append(warn_once(f"The column '{column}' {doubt}. {advice}"))
    encoding, remarks = features.fit_table(table, kept, categorical, training_rows)
    notes += map(warn_once, remarks)
    encoding["id"] = id_column
    inputs, ids = features.encode_table(table, encoding), features.row_ids(table, id_column)
    return {"inputs": inputs, "ids": ids, "encoding": encoding}


def _target_objects(dataset: Dataset, config: ConfigDict, notes: list[str]) -> str:
    """Which target rows count. It depends on whether the targets show the sources' objects."""
    in_target = np.isin(dataset.domains, dataset.targets)

    def shared(values: np.ndarray | None) -> int:
        return 0 if values is None else len(np.intersect1d(values[in_target], values[~in_target]))

    if shared(dataset.objects):
        return config.target_objects
    if config.target_objects == "same":
        raise InputError(
            "data.target_objects='same' needs objects that the sources and targets share. "
            "Name their column with data.object, or leave the key out."
        )
    if count := shared(dataset.groups):
        notes.append(
            warn_once(
                f"{count} groups ('{config.group}') are in both a source and a target, so only "
                "the targets' test split is scored. If sites only reuse ids, make them differ."
            )
        )
        return "fresh"
    return "all"
