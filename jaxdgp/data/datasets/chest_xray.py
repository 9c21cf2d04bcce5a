"""Pneumonia in chest X-rays of three hospitals: NIH, CheXpert and RSNA. You supply the files.

Wang et al., ChestX-ray8, 2017; Irvin et al., CheXpert, 2019; Shih et al., Augmenting the National
Institutes of Health Chest Radiograph Dataset with Expert Annotations of Possible Pneumonia, 2019.
"""

import dataclasses
import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxdgp.data.checks import LARGEST_SIDE, warn_once
from jaxdgp.data.folders import data_folder, stamp
from jaxdgp.data.images import duplicates
from jaxdgp.data.images.decoding import decode_cached
from jaxdgp.data.images.xray_protocol import balanced, hospital_config, hospital_dataset
from jaxdgp.data.readers import xray_labels
from jaxdgp.data.readers.collection import picture_files
from jaxdgp.data.readers.forms import local_path
from jaxdgp.data.readers.xray_labels import Listing
from jaxdgp.data.roles import choose_roles
from jaxdgp.errors import InputError, require_choice, require_range
from jaxdgp.seeding import generator
from jaxdgp.types import Dataset


class _Publisher(NamedTuple):
    label_files: tuple[str, ...]
    images: str
    address: str


_PUBLISHERS = {
    "nih": _Publisher(
        ("Data_Entry_2017_v2020.csv", "Data_Entry_2017.csv"),
        "images/ or images_001/images/ and so on",
        "https://nihcc.app.box.com/v/ChestXray-NIHCC",
    ),
    "chexpert": _Publisher(
        ("train.csv",), "train/", "https://stanfordmlgroup.github.io/competitions/chexpert/"
    ),
    "rsna": _Publisher(
        ("stage_2_train_labels.csv",),
        "stage_2_train_images/",
        "https://www.kaggle.com/c/rsna-pneumonia-detection-challenge",
    ),
}
_UNCERTAIN = {"drop": "are left out", "negative": "count as no", "positive": "count as pneumonia"}
_OVERLAP = (
    "RSNA's images were drawn from NIH's collection, so the two share images and patients. Give "
    "RSNA's mapping file as data.mapping_path to leave the overlap out."
)


class _Sample(NamedTuple):
    """The images of the study, in no split yet."""

    files: list[Path]
    ids: np.ndarray
    labels: np.ndarray
    domains: np.ndarray
    patients: np.ndarray
    notes: tuple[str, ...]


def default_config() -> ConfigDict:
    config = hospital_config(target="rsna", image_size=224)
    config.path = placeholder(str)
    config.mapping_path = placeholder(str)
    config.uncertain = "drop"
    config.split_by = "patient"
    return config


def domain_names(config: ConfigDict) -> tuple[str, ...]:
    return tuple(_PUBLISHERS)


def files(config: ConfigDict) -> list[Path]:
    return _choose(config).files


def load(config: ConfigDict) -> Dataset:
    sample = _choose(config)
    sources, _ = choose_roles(config, tuple(_PUBLISHERS))
    origin = f"{_root(config)} ({', '.join(np.unique(sample.domains))})"
    pictures = picture_files(origin, sample.ids, sample.files)
    images, order, hashes, _ = decode_cached(pictures, config.image_size)
    notes = list(sample.notes)
    if sets := duplicates.copies(hashes):
        note = f"{len(sets)} images have duplicates, which may lie on both sides of a split"
        warn_once(f"{note}:{duplicates.name_copies(sets, sample.ids[order])}")
        notes.append(f"{note}.")
    if config.split_by == "image":
        notes.append(warn_once("The split is by image, so a patient can be on both sides."))
    return hospital_dataset(
        config,
        sources,
        images,
        sample.labels[order],
        sample.domains[order],
        ids=sample.ids[order],
        groups=sample.patients[order] if config.split_by == "patient" else None,
        notes=notes,
        title="Chest X-ray",
    )


def _root(config: ConfigDict) -> Path:
    return (
        Path(config.path).expanduser().absolute() if config.path else data_folder() / "chest_xray"
    )


def _choose(config: ConfigDict) -> _Sample:
    require_choice("data.uncertain", config.uncertain, _UNCERTAIN)
    require_choice("data.split_by", config.split_by, ("patient", "image"))
    require_range("data.image_size", config.image_size, 1, LARGEST_SIDE)
    sources, targets = choose_roles(config, tuple(_PUBLISHERS))
    root = _root(config)
    found = {name: _label_file(root, name) for name in _PUBLISHERS if name in (*sources, *targets)}
    mapping = local_path(config.mapping_path) if config.mapping_path else None
    # Folders change when images are added to them, so they are part of the stamp.
    watched = [*root.glob("*"), *root.glob("*/*/"), *filter(None, (*found.values(), mapping))]
    return _sample(root, tuple(found.items()), config.uncertain, mapping, stamp(watched))


def _label_file(root: Path, hospital: str) -> Path | None:
    for depth in range(3):
        for name in _PUBLISHERS[hospital].label_files:
            for suffix in ("", ".gz"):
                if found := sorted(root.glob("*/" * depth + name + suffix)):
                    # Other sets have a train.csv too.
                    return min(found, key=lambda path: not path.with_name("train").is_dir())
    return None


@functools.lru_cache(2)
def _sample(
    root: Path,
    label_files: tuple[tuple[str, Path | None], ...],
    uncertain: str,
    mapping: Path | None,
    version: str,
) -> _Sample:
    """Each hospital's positives and as many negatives."""
    listings, paths, notes = _on_disk(root, dict(label_files), uncertain)
    if "chexpert" in listings:
        notes.append(f"CheXpert's uncertain labels {_UNCERTAIN[uncertain]}.")
    parts, nih_patients = [], np.array([], str)
    for name, listing in listings.items():
        rows = np.arange(len(listing.labels))
        if name == "rsna" and mapping is not None:
            listing = _with_nih_patients(listing, mapping)
            rows = rows[~np.isin(listing.patients, nih_patients)]
            overlap = len(listing.labels) - len(rows)
            notes.append(f"{overlap:,} RSNA images of patients in the NIH sample are left out.")
        elif name == "rsna" and "nih" in listings:
            notes.append(warn_once(_OVERLAP))
        # The same for every seed, so that one decoded copy serves a whole study.
        rows = rows[balanced(listing.labels[rows], generator(0, f"balance {name}"))]
        if not len(rows):
            raise InputError(f"The {name} images in {root} are not of both classes. Add the rest.")
        listing = listing[rows]
        if name == "nih":
            nih_patients = listing.patients
        ids, patients = (np.strings.add(f"{name}/", a) for a in (listing.names, listing.patients))
        parts.append((paths[name][rows], ids, listing.labels, np.full(len(rows), name), patients))
    files, ids, labels, domains, patients = map(np.concatenate, zip(*parts, strict=True))
    return _Sample(list(map(Path, files)), ids, labels, domains, patients, tuple(notes))


def _on_disk(
    root: Path, label_files: dict[str, Path | None], uncertain: str
) -> tuple[dict[str, Listing], dict[str, np.ndarray], list[str]]:
    """The listed images that are here, their files, and notes on those that are not."""
    readers = {
        "nih": xray_labels.read_nih,
        "chexpert": functools.partial(xray_labels.read_chexpert, uncertain=uncertain),
        "rsna": xray_labels.read_rsna,
    }
    listings, paths, notes, lacking = {}, {}, [], []
    for name, file in label_files.items():
        publisher = _PUBLISHERS[name]
        listing = readers[name](file) if file else None  # type: ignore[operator]
        located = np.array(listing.locate() if listing else [], object)
        here = located != ""
        if listing is None or not here.any():
            what = f"no images beside {file}" if file else f"no {publisher.label_files[0]}"
            lacking.append(
                f"\n  {name}: {what}. Get the labels and {publisher.images} from "
                f"{publisher.address}"
            )
            continue
        if not here.all():
            notes.append(f"Only {here.sum():,} of the {len(here):,} {name} images are on the disk.")
        listings[name], paths[name] = listing[here], located[here]
    if lacking:
        raise InputError(
            f"Chest X-rays are missing from {root}. They need registration, so jaxdgp never "
            f"downloads them.{''.join(lacking)}\nUnpack each set into a folder of its own there, "
            "or set data.path. --config=chest_xray_open needs no registration."
        )
    return listings, paths, list(map(warn_once, notes))


def _with_nih_patients(listing: Listing, mapping: Path) -> Listing:
    patients = xray_labels.read_rsna_mapping(mapping)
    if absent := [image for image in listing.patients.tolist() if image not in patients]:
        raise InputError(
            f"{mapping} does not list {len(absent):,} of RSNA's images, such as {absent[0]}. "
            "Give RSNA's whole mapping file."
        )
    known = np.array([patients[image] for image in listing.patients.tolist()])
    return dataclasses.replace(listing, patients=known)
