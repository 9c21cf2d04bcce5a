"""Pneumonia in chest X-rays that need no registration: NIH's and Guangzhou's. You supply the files.

Wang et al., ChestX-ray8, 2017; Kermany et al., Identifying Medical Diagnoses and Treatable Diseases
by Image-Based Deep Learning, 2018. The paper's target, RSNA, was drawn from NIH's collection, so
here NIH's patients with even numbers take its place.
"""

import os
import re
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxdgp.data.checks import LARGEST_SIDE
from jaxdgp.data.folders import data_folder
from jaxdgp.data.images.decoding import decode_cached, derive
from jaxdgp.data.images.xray_protocol import balanced, hospital_config, hospital_dataset
from jaxdgp.data.readers.collection import picture_files
from jaxdgp.data.readers.forms import local_path
from jaxdgp.data.readers.xray_labels import read_nih
from jaxdgp.data.roles import choose_roles
from jaxdgp.errors import InputError, require_range
from jaxdgp.seeding import generator
from jaxdgp.types import Dataset

_DOMAINS = ("nih_odd", "guangzhou", "nih_even")
# The group is the patient. Guangzhou's names differ between its releases.
_NIH = re.compile(r"(\d{8})_\d{3}\.png")
_GUANGZHOU = re.compile(
    r"(person\d+_(?:bacteria|virus)|(?:NORMAL2-)?IM-\d+)[-_\d]+\.jpeg"
    r"|(?:NORMAL|BACTERIA|VIRUS)-(\d+)-\d+\.jpeg"
)
_NIH_LABELS = re.compile(r"Data_Entry_2017(_v2020)?\.csv(\.gz)?")
_NIH_FOLDERS = {"No_findings": 0, "Pneumonia": 1}


def default_config() -> ConfigDict:
    config = hospital_config(target=_DOMAINS[-1], image_size=224)
    config.path = placeholder(str)
    return config


def domain_names(config: ConfigDict) -> tuple[str, ...]:
    return _DOMAINS


def files(config: ConfigDict) -> list[Path]:
    return list(_sample(_root(config))[0])


def load(config: ConfigDict) -> Dataset:
    require_range("data.image_size", config.image_size, 1, LARGEST_SIDE)
    sources, _ = choose_roles(config, _DOMAINS)
    paths, labels, domains, patients = _sample(_root(config))
    pictures = picture_files(_root(config), (path.name for path in paths), list(paths))
    images, order, hashes, _ = decode_cached(pictures, config.image_size)
    # Copies go, or a non-member might be a member.
    distinct = np.unique(hashes, return_index=True)[1]
    kept = distinct[_balanced(labels[order[distinct]], domains[order[distinct]])]
    rows, copies = order[kept], len(hashes) - len(distinct)
    return hospital_dataset(
        config,
        sources,
        derive(images, kept),
        labels[rows],
        domains[rows],
        ids=pictures.names[rows],
        groups=patients[rows],
        notes=[f"Copies of other images are left out: {copies:,}."] if copies else [],
        title="Open chest X-rays",
    )


def _root(config: ConfigDict) -> Path:
    return local_path(config.path) if config.path else data_folder() / "chest_xray_open"


def _sample(root: Path) -> tuple[np.ndarray, ...]:
    """Files, labels, domains and patients. The images' names identify them, in any folder."""
    walk = sorted(os.walk(root, followlinks=True))
    folders = {name: folder for folder, _, names in walk for name in names}
    listed: dict[str, int] = {}
    for name in filter(_NIH_LABELS.fullmatch, folders):
        listing = read_nih(Path(folders[name], name))
        listed.update(zip(listing.names.tolist(), listing.labels.tolist(), strict=True))
    found = []
    for name, folder in sorted(folders.items()):
        label = listed.get(name, _NIH_FOLDERS.get(os.path.basename(folder)))
        if (match := _NIH.fullmatch(name)) and label is not None:
            domain = "nih_odd" if int(match[1]) % 2 else "nih_even"
            found.append((Path(folder, name), label, domain, match[1]))
        elif match := _GUANGZHOU.fullmatch(name):
            label = int(not name.startswith(("IM", "NORMAL")))
            found.append((Path(folder, name), label, "guangzhou", match[1] or match[2]))
    classes = {(domain, label) for _, label, domain, _ in found}
    if lacking := [name for name in _DOMAINS if not {(name, 0), (name, 1)} <= classes]:
        raise InputError(
            f"{root} lacks X-rays with and without pneumonia for {', '.join(lacking)}. Unpack both "
            "sets there under their publishers' file names, or set data.path.\n"
            "  NIH: https://nihcc.app.box.com/v/ChestXray-NIHCC, with Data_Entry_2017_v2020.csv or "
            "in folders called Pneumonia and No_findings\n"
            "  Guangzhou: https://data.mendeley.com/datasets/rscbjbr9sj/2"
        )
    paths, labels, domains, patients = map(np.array, zip(*found, strict=True))
    rows = _balanced(labels, domains)
    return paths[rows], labels[rows], domains[rows], patients[rows]


def _balanced(labels: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """The same rows for every seed, so that one decoded copy serves a whole study."""
    parts = {name: np.flatnonzero(domains == name) for name in _DOMAINS}
    kept = [own[balanced(labels[own], generator(0, name))] for name, own in parts.items()]
    return np.sort(np.concatenate(kept))
