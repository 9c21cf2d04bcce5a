"""A benchmark's folder tree under DomainBed's protocol.

Gulrajani and Lopez-Paz, In Search of Lost Domain Generalization, 2021.
"""

import dataclasses
import functools
import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxdgp.data.checks import LARGEST_SIDE, warn_once
from jaxdgp.data.folders import data_folder, stamp
from jaxdgp.data.images import duplicates
from jaxdgp.data.images.decoding import decode_readable, derive, name_faults
from jaxdgp.data.images.pixels import imagenet_format
from jaxdgp.data.readers.forms import local_path
from jaxdgp.data.readers.tree import read_tree, subfolders
from jaxdgp.data.roles import choose_roles, rows_in_use
from jaxdgp.data.splits import link, split_rows
from jaxdgp.errors import InputError, require_range
from jaxdgp.types import Dataset

# DomainBed validates on a fifth and keeps no test rows. `iid` needs some, so they share the fifth.
_VALIDATION = _TEST = 0.1


class _Copy(NamedTuple):
    """The readable images on the disk. They are the same for every target and seed."""

    images: np.ndarray
    hashes: np.ndarray
    ids: np.ndarray
    domains: np.ndarray
    labels: np.ndarray
    class_names: tuple[str, ...]
    notes: tuple[str, ...]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Benchmark:
    """What is published of a benchmark. Its methods are a dataset's functions.

    Attributes:
      folder: DomainBed's name for it, in the data folder.
      domains: DomainBed's names for their folders. The last is the default target.
      address: where its makers offer it.
    """

    title: str
    folder: str
    domains: tuple[str, ...]
    classes: int
    address: str

    def default_config(self) -> ConfigDict:
        return ConfigDict(
            {
                "path": placeholder(str),
                "sources": (),
                "targets": self.domains[-1:],
                "per_domain": placeholder(int),
                "image_size": 224,
            }
        )

    def domain_names(self, config: ConfigDict) -> tuple[str, ...]:
        return tuple(path.name for path in subfolders(self._root(config))) or self.domains

    def files(self, config: ConfigDict) -> list[Path]:
        """The folders alone, which change as images come and go: this is asked for every run."""
        domains = subfolders(self._root(config))
        return [*domains, *(path for domain in domains for path in subfolders(domain))]

    def _root(self, config: ConfigDict) -> Path:
        root = local_path(config.path) if config.path else data_folder() / self.folder
        # DomainBed's own --data_dir is the folder above.
        return root / self.folder if (root / self.folder).is_dir() else root

    def load(self, config: ConfigDict) -> Dataset:
        require_range("data.image_size", config.image_size, 1, LARGEST_SIDE)
        root, folders = self._root(config), self.files(config)
        if not folders:
            raise InputError(
                f"{self.title} is not in {root}, and jaxdgp never downloads it. Get it with "
                "domainbed/scripts/download.py of https://github.com/facebookresearch/DomainBed, "
                f"or from {self.address}. Put it there as {self.domains[0]}/CLASS/IMAGE and so "
                "on, or name its folder with data.path."
            )
        sources, targets = choose_roles(config, self.domain_names(config))
        copy = _read(self, root, config.image_size, stamp(folders))
        units = link(len(copy.ids), [copy.hashes])
        splits = split_rows(copy.domains, copy.labels, units, config.seed, _VALIDATION, _TEST)
        used = rows_in_use(config, sources, copy.domains, copy.labels, splits)
        notes = list(copy.notes)
        seen = copy.hashes[used][np.isin(copy.domains[used], sources)]
        if count := np.isin(copy.hashes[np.isin(copy.domains, targets)], seen).sum():
            notes.append(
                warn_once(
                    f"{count:,} images of {', '.join(targets)} are in a source too. They count "
                    "for accuracy, as in DomainBed, but a copy of a member is never a non-member."
                )
            )
        # A slice copies nothing, so that a study's runs share these columns.
        rows = slice(None) if len(used) == len(splits) else used
        return Dataset(
            inputs=derive(copy.images, used),
            inputs_digest=hashlib.sha256(copy.hashes[used]).hexdigest(),
            labels=copy.labels[rows],
            domains=copy.domains[rows],
            splits=splits[rows],
            ids=copy.ids[rows],
            class_names=copy.class_names,
            sources=sources,
            targets=targets,
            groups=units[rows] if units.max() + 1 < len(units) else None,
            image=imagenet_format(copy.images, config.image_size, flip=True),
            title=self.title,
            notes=tuple(notes),
        )


@functools.lru_cache(2)
def _read(benchmark: Benchmark, root: Path, side: int, version: str) -> _Copy:
    tree = read_tree(root)
    assert tree.pictures is not None
    (images, order, hashes, _), faults = decode_readable(tree.pictures, side)
    ids = tree.pictures.names[order]
    domains, classes = (np.array(tree.table.text(c)[order].tolist()) for c in ("domain", "label"))
    class_names, labels = np.unique(classes, return_inverse=True)
    notes = []
    found = len(set(domains.tolist())), len(class_names)
    if found != (len(benchmark.domains), benchmark.classes):
        notes.append(
            warn_once(
                f"This copy has {found[0]} domains and {found[1]} classes, and DomainBed's "
                f"{benchmark.title} has {len(benchmark.domains)} and {benchmark.classes}. Results "
                "do not compare with published ones."
            )
        )
    if faults:
        note = f"{len(faults):,} of the {len(tree.pictures.names):,} images cannot be read, and "
        note += "are left out"
        warn_once(f"{note}:{name_faults(tree.pictures, faults)}")
        notes.append(f"{note}.")
    if sets := duplicates.copies(hashes):
        notes.append(duplicates.note_copies(sets, ids))
    return _Copy(images, hashes, ids, domains, labels, tuple(class_names.tolist()), tuple(notes))
