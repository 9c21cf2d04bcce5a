"""Your own data: a folder tree, a manifest, lists, a table, an NPZ file or a tfds dataset.

See docs/own-data.md and docs/own-images.md.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxdgp.data.checks import LARGEST_SIDE, holds_nothing_out, warn_once
from jaxdgp.data.given_splits import complete_split, find_split, read_split
from jaxdgp.data.images.custom_images import Rows, image_inputs, image_rows
from jaxdgp.data.images.rotations import parse_angles
from jaxdgp.data.readers.collection import Collection
from jaxdgp.data.readers.forms import FORMS, local_path, read_collection
from jaxdgp.data.readers.patterns import warn_of_unnamed_images
from jaxdgp.data.readers.tfds_data import PREFIX
from jaxdgp.data.roles import choose_roles, in_order, rows_in_use
from jaxdgp.data.splits import link, split_rows
from jaxdgp.data.tabular import columns, custom_features
from jaxdgp.data.tabular.kinds import NO_DATES, Keys
from jaxdgp.data.tabular.leaky_columns import is_named_as_id
from jaxdgp.data.tabular.patients import find_groups
from jaxdgp.errors import InputError, require_choice, require_range
from jaxdgp.types import TRAIN, Dataset

_IMAGE_KEYS = ("image_size", "flip", "rotations", "window", "image_path")


def default_config() -> ConfigDict:
    return ConfigDict(
        {
            "path": placeholder(str),
            "label": "label",
            "domain": "domain",
            "group": placeholder(str),
            "object": placeholder(str),
            "image": placeholder(str),
            "image_path": placeholder(str),
            "split": placeholder(str),
            "encoding": placeholder(str),
            "attributes": (),
            "ignore": (),
            "categorical": (),
            "numeric": (),
            "ticks": (),
            "blanks": (),
            "dates": placeholder(str),
            "negative": (),
            "sources": (),
            "targets": (),
            "rotations": (),
            "target_objects": "fresh",
            "val_fraction": 0.2,
            "test_fraction": 0.2,
            "per_domain": placeholder(int),
            "image_size": placeholder(int),
            "window": (),
            "flip": False,
            "drop_duplicates": False,
            "keep_copies": False,
        }
    )


def _read(config: ConfigDict) -> Collection:
    if not config.path:
        raise InputError(
            f"Say where the data is with --config.data.path (in a study, --config.run.data.path): "
            f"{FORMS}."
        )
    expect = (config.label,) if config.rotations else (config.label, config.domain)
    return read_collection(
        config.path,
        expect,
        config.image,
        config.ignore,
        encoding=config.encoding,
        image_path=config.image_path,
    )


def files(config: ConfigDict) -> Sequence[Path]:
    return _read(config).files


def has_images(config: ConfigDict) -> bool:
    return _read(config).pictures is not None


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
    if not holds_nothing_out(config):
        require_range("data.val_fraction", config.val_fraction, 0.001, 0.9)
        require_range("data.test_fraction", config.test_fraction, 0.001, 0.95 - config.val_fraction)
    require_choice("data.target_objects", config.target_objects, ("fresh", "same"))
    if config.image_size is not None:
        require_range("data.image_size", config.image_size, 1, LARGEST_SIDE)
    for name in config.ignore:
        columns.find_column(collection, "ignore", name)
    idle = dict.fromkeys(_IMAGE_KEYS * (collection.pictures is None), "the data has no images")
    if collection.pictures is not None or collection.features is not None:
        keys = [key for key in Keys._fields if key != "blanks" or collection.features is None]
        idle |= dict.fromkeys(keys, "the data is not a table of features")
        # `none` asks for nothing.
        if config.dates == NO_DATES:
            del idle["dates"]
    if collection.input_name is None:
        idle["image"] = "a folder tree or a list has no other inputs"
    if config.rotations:
        idle |= dict.fromkeys(("domain", "object"), "data.rotations makes domains and objects")
    for key, reason in idle.items():
        if config[key] != default_config()[key]:
            raise InputError(f"data.{key} has no effect, since {reason}. Leave it out.")
    label = columns.find_column(collection, "label", config.label)
    if not config.rotations and label == collection.table.find(config.domain):
        raise InputError(f"data.label and data.domain both name '{label}'. Give two columns.")


def load(config: ConfigDict) -> Dataset:
    collection = _read(config)
    _check(collection, config)
    found = None if config.rotations else _domains(collection, config)
    row_labels, class_names = columns.read_labels(collection, config)
    objects = columns.read_objects(collection, config)
    attributes = columns.read_attributes(collection, config)
    sources, targets = choose_roles(
        config, domain_names(config) if found is None else in_order(found)
    )

    notes: list[str] = []
    split = find_split(collection, config, notes)
    given = (
        None if split is None or holds_nothing_out(config) else read_split(collection, split, notes)
    )
    if split is not None:
        config = ConfigDict({**config, "ignore": (*config.ignore, split)})
    group, groups = find_groups(collection, config, found, sources, notes)
    # Long numbers under another name may be amounts after all, so they stay a feature.
    if group is not None and is_named_as_id(group):
        config = ConfigDict({**config, "group": group})
    if collection.pictures is None:
        assert found is not None
        if collection.features is None and not config.path.startswith(PREFIX):
            warn_of_unnamed_images(collection.table, local_path(config.path).parent)
        own = np.flatnonzero(np.isin(found, sources))
        chosen = custom_features.choose_features(collection, config, row_labels, own, notes)
        copies = custom_features.copies_of(collection, chosen, row_labels)
        # Within a site, so that no target has a bearing on how a source is split.
        twins = np.unique(found, return_inverse=True)[1] * len(found) + copies
        rows = Rows(np.arange(len(found)), found, twins=None if config.keep_copies else twins)
    else:
        images, rows = image_rows(collection.pictures, config, found, sources, groups, notes)
        objects = collection.pictures.names if config.rotations else objects
    labels = row_labels[rows.origins]
    groups, objects = (None if each is None else each[rows.origins] for each in (groups, objects))
    units = link(len(labels), [groups, objects, rows.twins])
    if holds_nothing_out(config):
        splits = np.full(len(labels), TRAIN)
    elif given is None:
        shares = config.val_fraction, config.test_fraction
        splits = split_rows(rows.domains, labels, units, config.seed, *shares)
    else:
        given = given[rows.origins]
        splits = complete_split(given, rows.domains, labels, units, sources, config, notes)
    used = rows_in_use(config, sources, rows.domains, labels, splits)

    details: dict[str, Any]
    if collection.pictures is None:
        named = objects if groups is None else groups
        roles = custom_features.Roles(labels, rows.domains, splits, used, sources, named, copies)
        used, details = custom_features.table_inputs(collection, config, chosen, roles, notes)
        details["readings"] = _readings(collection, config, split, details["readings"])
    else:
        details = image_inputs(collection, config, images, rows, used)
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
    target_objects = _target_objects(dataset, config, group, notes)
    return dataclasses.replace(dataset, target_objects=target_objects, notes=tuple(notes))


def _readings(
    collection: Collection, config: ConfigDict, split: str | None, features: Mapping[str, str]
) -> dict[str, str]:
    """What became of every column, in the table's order."""
    others = dict.fromkeys(columns.named(collection, config, "ignore"), "left out: in data.ignore")
    roles = columns.roles_of(collection, config) | ({split: "split"} if split else {})
    known = others | {name: f"the {role}" for name, role in roles.items()} | dict(features)
    return {name: known[name] for name in (*collection.table.columns, *features) if name in known}


def _target_objects(
    dataset: Dataset, config: ConfigDict, group: str | None, notes: list[str]
) -> str:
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
                f"{count} groups ('{group}') are in both a source and a target, so only "
                "the targets' test split is scored. If sites only reuse ids, make them differ."
            )
        )
        return "fresh"
    return "all"
