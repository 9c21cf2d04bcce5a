"""Reads the label files of NIH ChestX-ray14, CheXpert and RSNA as their publishers lay them out."""

import dataclasses
import json
import os
import re
from pathlib import Path

import numpy as np

from jaxdgp.data.tables.read import read_table
from jaxdgp.data.tables.table import Table
from jaxdgp.errors import InputError


@dataclasses.dataclass(frozen=True)
class Listing:
    """One hospital's frontal images.

    Attributes:
      names: ``[n]`` each image's path below one of ``folders``.
      labels: ``[n]`` 1 for pneumonia.
      patients: ``[n]`` text.
    """

    names: np.ndarray
    labels: np.ndarray
    patients: np.ndarray
    folders: tuple[Path, ...]

    def __getitem__(self, rows: np.ndarray) -> "Listing":
        return Listing(self.names[rows], self.labels[rows], self.patients[rows], self.folders)

    def locate(self) -> list[str]:
        """Each image's file, or empty text where it is not on the disk."""
        names = self.names.tolist()
        if len(self.folders) == 1:
            paths = (os.path.join(self.folders[0], name) for name in names)
            return [path if os.path.exists(path) else "" for path in paths]
        found = {entry.name: entry.path for folder in self.folders for entry in os.scandir(folder)}
        return [found.get(name, "") for name in names]


def _folders(labels: Path, *patterns: str) -> tuple[Path, ...]:
    """Folders of images beside a label file, or beside the folder that holds it."""
    for base in (labels.parent, labels.parent.parent):
        if found := sorted(each for p in patterns for each in base.glob(p) if each.is_dir()):
            return tuple(found)
    return ()


def _codes(table: Table, column: str, allowed: tuple[float, ...], blanks: bool) -> np.ndarray:
    values = np.nan_to_num(table.numbers(column, blanks=blanks))
    if len(odd := np.flatnonzero(~np.isin(values, allowed))):
        raise InputError(
            f"The label at {table.where(int(odd[0]), column)} is {values[odd[0]]:g}, not one of "
            f"{', '.join(map(str, allowed))}. Restore the publisher's file."
        )
    return values.astype(np.int32)


def read_nih(path: Path) -> Listing:
    table = read_table(path, expect=("Image Index", "Finding Labels"))
    findings = table.text("Finding Labels").tolist()
    return Listing(
        names=table.text("Image Index"),
        labels=np.array(["Pneumonia" in each.split("|") for each in findings], np.int32),
        patients=np.strings.lstrip(table.text("Patient ID"), "0"),
        folders=_folders(path, "images", "images_*/images"),
    )


def read_chexpert(path: Path, uncertain: str) -> Listing:
    """A report that does not mention pneumonia counts as no. ``uncertain`` is the policy for -1."""
    table = read_table(path, expect=("Path", "Pneumonia"))
    codes = _codes(table, "Pneumonia", (1, 0, -1), blanks=True)
    names, patients = [], []
    for row, name in enumerate(table.text("Path").tolist()):
        # The first folder is the one that holds the label file, whatever it has been renamed to.
        if not (match := re.search(r"[^/]+/(patient\d+)/.+", name)):
            raise InputError(
                f"The path at {table.where(row, 'Path')} names no patient. "
                "Restore the publisher's file."
            )
        names.append(match[0])
        patients.append(match[1])
    labels = (codes == 1) | ((codes == -1) & (uncertain == "positive"))
    listing = Listing(np.array(names), labels.astype(np.int32), np.array(patients), (path.parent,))
    frontal = table.text("Frontal/Lateral") == "Frontal"
    return listing[frontal & ((codes != -1) | (uncertain != "drop"))]


def read_rsna(path: Path) -> Listing:
    """The file has a row for each box. It names no patients, so each image stands for one."""
    table = read_table(path, expect=("patientId", "Target"))
    images, index = np.unique(table.text("patientId"), return_inverse=True)
    positive = np.bincount(index, _codes(table, "Target", (1, 0), blanks=False)) > 0
    folders = _folders(path, "stage_2_train_images")
    return Listing(np.strings.add(images, ".dcm"), positive.astype(np.int32), images, folders)


def read_rsna_mapping(path: Path) -> dict[str, str]:
    """The NIH patient of each RSNA image. NIH names an image ``PATIENT_VISIT.png``."""
    try:
        records = json.loads(path.read_bytes())
        return {each["subset_img_id"]: str(int(each["img_id"].split("_")[0])) for each in records}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"Cannot read {path} as RSNA's mapping to NIH ({type(error).__name__}: {error}). "
            "data.mapping_path takes pneumonia-challenge-dataset-mappings_2018.json, a list of "
            "records with subset_img_id and img_id."
        ) from error
