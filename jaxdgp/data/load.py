"""The one way to a dataset: by its ``data`` section, checked, and described before training.

Beside ``default_config`` and ``load``, a dataset's module may define ``domain_names(config)``, and
``files(config)``, the files that it reads.
"""

import collections
import json
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

import numpy as np
from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.data.canaries import plant_canaries
from jaxdgp.data.checks import check_dataset, holds_nothing_out, named_targets
from jaxdgp.data.folders import data_folder, stamp
from jaxdgp.types import CANARY, PERMUTED, TEST, TRAIN, VAL, Dataset

_KEPT_BYTES = 512 << 20
_KEPT_DATASETS = 16
_SHOWN_CLASSES = 12
_SHOWN_COLUMNS = 100
_LONGEST_NAME = 30
_kept: collections.OrderedDict[object, Dataset] = collections.OrderedDict()


def load_dataset(config: ConfigDict) -> Dataset:
    """The dataset of a resolved ``data`` section. The last few stay in memory: change none."""
    module = registry.load("dataset", config.name)
    key = (
        module,
        data_folder(),
        json.dumps(config.to_dict(), sort_keys=True),
        stamp(_files(module, config)),
    )
    if key not in _kept:
        dataset = module.load(config)
        check_dataset(dataset, config.name, validates=not holds_nothing_out(config))
        # A user's dataset may have an option of this name, with a meaning of its own.
        if "canaries" in config and "canaries" not in module.default_config():
            dataset = plant_canaries(dataset, config.canaries, config.seed, config.canary_copies)
        _kept[key] = dataset
    _kept.move_to_end(key)
    while len(_kept) > _KEPT_DATASETS or (len(_kept) > 1 and _bytes_held() > _KEPT_BYTES):
        _kept.popitem(last=False)
    return _kept[key]


def _files(module: ModuleType, config: ConfigDict) -> Iterable[str | Path]:
    """The files behind a dataset, so that a notebook never gets stale data from memory."""
    if hasattr(module, "files"):
        return module.files(config)
    return [value for key, value in config.items() if key != "name" and isinstance(value, str)]


def _bytes_held() -> int:
    inputs = (dataset.inputs for dataset in _kept.values())
    return sum(array.nbytes for array in inputs if not isinstance(array, np.memmap))


def domain_names(config: ConfigDict) -> tuple[str, ...]:
    """Every domain of a ``data`` section, which need have neither targets nor a seed yet."""
    module = registry.load("dataset", config.name)
    if hasattr(module, "domain_names"):
        return tuple(module.domain_names(config))
    if config.get("sources"):
        return tuple(dict.fromkeys((*config.sources, *named_targets(config))))
    dataset = load_dataset(ConfigDict({**config.to_dict(), "seed": config.get("seed") or 0}))
    return (*dataset.sources, *dataset.targets)


def describe(dataset: Dataset) -> str:
    """What was found: how columns are read, and a table of domains by splits and by classes."""
    shape = " x ".join(map(str, dataset.inputs.shape[1:]))
    kind = f"rows of {shape} features" if dataset.image is None else f"images of {shape}"
    classes = dataset.class_names[:_SHOWN_CLASSES]
    more = len(dataset.class_names) - len(classes)
    table = [
        ["domain", "role", TRAIN, VAL, TEST, "|", *classes] + ([f"{more} more"] if more else [])
    ]
    for name in (*dataset.sources, *dataset.targets):
        rows = (dataset.domains == name) & (dataset.splits != PERMUTED)
        labels = np.minimum(dataset.labels[rows], len(classes))
        role = "source" if name in dataset.sources else "target"
        splits = [np.count_nonzero(dataset.splits[rows] == split) for split in (TRAIN, VAL, TEST)]
        counts = np.bincount(labels, minlength=len(classes) + bool(more))
        table.append([name, role, *map(str, splits), "|", *map(str, counts)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(width) if index < 2 else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in table
    ]
    heading = f"{dataset.title or 'Data'}: {len(dataset.labels):,} {kind}, by split and by class"
    if canaries := np.count_nonzero(np.isin(dataset.splits, CANARY)):
        lines.append(f"{canaries:,} rows of canaries are in none of these splits.")
    return "\n".join([*describe_readings(dataset), "\n  ".join([heading, *lines])])


def describe_readings(dataset: Dataset) -> list[str]:
    """A line for each column of a table, under a heading."""
    shown = [(" ".join(name.split()), said) for name, said in dataset.readings.items()]
    shown, more = shown[:_SHOWN_COLUMNS], len(shown) - _SHOWN_COLUMNS
    width = min(max((len(name) for name, _ in shown), default=0), _LONGEST_NAME)
    lines = [f"  {name:{width}}  {said}" for name, said in shown]
    if more > 0:
        lines.append(f"  and {more:,} more, which the report lists")
    return ["The columns are read as follows.", *lines] if lines else []
