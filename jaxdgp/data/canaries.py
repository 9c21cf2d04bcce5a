"""Canaries: mislabelled records, each trained on by the toss of a coin.

They stand in for the most exposed records (Aerni, Zhang and Tramer, 2024). A canary is a patient,
else an object, else a row, as a unit of privacy is. Its rows leave the training and test splits
for two of their own, and so count in no accuracy and in no other contrast.
"""

import dataclasses
from typing import Any

import numpy as np

from jaxdgp.data.splits import link
from jaxdgp.errors import InputError, require_range
from jaxdgp.seeding import generator
from jaxdgp.types import CANARY, CANARY_TEST, CANARY_TRAIN, TARGET_SPLITS, TEST, TRAIN, Dataset

# Above this share of the pool, the wrong labels change what is being measured.
_HARMLESS_SHARE = 0.01


def plant_canaries(dataset: Dataset, count: int, seed: int, copies: bool = False) -> Dataset:
    """Makes canaries of the sources' training and test records. More keep the earlier ones.

    With ``copies`` those records stay as they are, and the canaries are copies of them. A model
    that only learns from another's answers then still shows the wrong label, through the original.
    """
    require_range("data.canaries", count, 0)
    if copies and not count:
        raise InputError("data.canary_copies has no effect without data.canaries. Set that too.")
    if not count:
        return dataset
    name, units = _units(dataset)
    pool = _pool(dataset, units)
    if count >= len(pool):
        raise InputError(
            f"data.canaries is {count:,}, and the sources have {len(pool):,} {name}s for training "
            f"and test. Ask for fewer: {max(int(len(pool) * _HARMLESS_SHARE), 2):,} would leave "
            "the model much as it is."
        )
    rng = generator(seed, "canaries")
    chosen = np.isin(units, rng.permutation(pool)[:count])
    classes, size = len(dataset.class_names), units.max() + 1
    # One step along the classes for each: wrong in every row, even where their labels differ.
    steps, heads = rng.integers(1, classes, size)[units], (rng.random(size) < 0.5)[units]
    wrong = ((dataset.labels + steps) % classes).astype(dataset.labels.dtype)
    share, what = count / len(pool), "have copies that are" if copies else "are"
    note = (
        f"{count:,} of the sources' {len(pool):,} training and test {name}s {what} canaries, with "
        "a wrong label. They count in no accuracy and in no other contrast."
    )
    if count > np.ceil(_HARMLESS_SHARE * len(pool)):
        note += (
            f" At {share:.1%} they are label noise that changes the model: to compare methods, "
            f"keep them to {_HARMLESS_SHARE:.0%}."
        )
    if copies:
        rows = np.flatnonzero(chosen & np.isin(dataset.domains, dataset.sources))
        dataset, chosen = (
            _with_copies(dataset, rows),
            np.arange(len(units) + len(rows)) >= len(units),
        )
        wrong, heads = (np.append(each, each[rows]) for each in (wrong, heads))
    planted = dataclasses.replace(
        dataset,
        labels=np.where(chosen, wrong, dataset.labels),
        splits=np.where(chosen, np.where(heads, CANARY_TRAIN, CANARY_TEST), dataset.splits),
        notes=(*dataset.notes, note),
    )
    _require_rows_left(planted, count)
    return planted


def canary_halves(dataset: Dataset, count: int, seed: int) -> np.ndarray:
    """``[count, rows]``: each model's canaries, in every domain. A pair's coins are opposite."""
    rows = np.flatnonzero(np.isin(dataset.splits, CANARY))
    halves = np.zeros((count, len(dataset.labels)), bool)
    if len(rows):
        units = np.unique(_units(dataset)[1][rows], return_inverse=True)[1]
        for model in range(count):
            heads = generator(seed, f"canary pair {model // 2}").random(units.max() + 1) < 0.5
            halves[model, rows] = heads[units] ^ bool(model % 2)
    return halves


def _with_copies(dataset: Dataset, rows: np.ndarray) -> Dataset:
    """Some rows once more at the end, as records, objects and patients of their own."""
    every = np.append(np.arange(len(dataset.labels)), rows)

    def renamed(column: np.ndarray | None) -> Any:
        if column is None:
            return None
        if column.dtype.kind in "iu":
            return np.append(column, column.max() + 1 + column[rows] - column.min())
        return np.array([*map(str, column), *(f"copy of {each}" for each in column[rows])])

    return dataclasses.replace(
        dataset,
        inputs=dataset.take(every),
        inputs_digest="",
        columns=dataset.columns and dataset.columns.take(every),
        attributes={name: column[every] for name, column in dataset.attributes.items()},
        **{name: getattr(dataset, name)[every] for name in ("labels", "domains", "splits")},
        **{name: renamed(getattr(dataset, name)) for name in ("ids", "objects", "groups")},
    )


def _units(dataset: Dataset) -> tuple[str, np.ndarray]:
    for name, column in (("patient", dataset.groups), ("object", dataset.objects)):
        if column is not None:
            return name, link(len(column), [column])
    return "row", np.arange(len(dataset.labels))


def _pool(dataset: Dataset, units: np.ndarray) -> np.ndarray:
    """The units that one coin can put wholly in or out of training."""
    in_sources = np.isin(dataset.domains, dataset.sources)
    barred = in_sources & ~np.isin(dataset.splits, (TRAIN, TEST))
    if dataset.groups is not None and dataset.objects is not None:
        # An image that is filed under two patients would be trained on through the other.
        linked = link(len(units), [dataset.groups, dataset.objects])
        barred |= np.bincount(linked)[linked] > np.bincount(units)[units]
    return np.setdiff1d(units[in_sources], units[barred])


def _require_rows_left(dataset: Dataset, count: int) -> None:
    needed = dict.fromkeys(dataset.sources, (TRAIN,))
    scored = dict.fromkeys(dataset.targets, TARGET_SPLITS[dataset.target_objects])
    for name, splits in {**needed, **scored}.items():
        if not any(len(dataset.rows(name, split)) for split in splits):
            use = "train on" if name in needed else "score"
            raise InputError(
                f"With data.canaries={count}, the domain '{name}' has no other rows left to "
                f"{use}. Ask for fewer."
            )
