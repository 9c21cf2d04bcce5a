"""What every dataset must satisfy before training, whoever wrote its loader."""

import functools
import logging
from collections.abc import Container, Sequence

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from jaxdgp.errors import InputError, require_choice, require_range, some
from jaxdgp.types import PERMUTED, TARGET_SPLITS, TEST, TRAIN, VAL, Dataset

_LOG = logging.getLogger(__name__)
LARGEST_SIDE = 4096
NO_TARGET = "none"
QUANTITY = (
    "The label looks like a quantity, and jaxdgp predicts classes. Cut it into a few ranges, such "
    "as under and over 65."
)
_MOST_GRADES = 20


@functools.lru_cache(256)
def warn_once(message: str) -> str:
    """Warns, and returns the message. A study loads its data for every seed and target."""
    _LOG.warning("%s", message)
    return message


def looks_like_a_quantity(class_names: Sequence[str]) -> bool:
    """Whether the classes are many numbers, and not just numbered from 0 or 1."""
    numbers = np.sort(pd.to_numeric(np.array(class_names, object), errors="coerce"))
    is_numbered = numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()
    return len(numbers) > _MOST_GRADES and bool(np.isfinite(numbers).all()) and not is_numbered


def named_targets(config: ConfigDict, found: Container[str] = ()) -> tuple[str, ...]:
    """``data.targets``, or nothing if it is ``none``.

    A domain of that name among those ``found`` is the target, unless ``data.sources`` lists it.
    """
    targets = tuple(config.get("targets", ()))
    is_domain = NO_TARGET in found and NO_TARGET not in config.sources
    return () if targets == (NO_TARGET,) and not is_domain else targets


def listed_targets(config: ConfigDict) -> tuple[str, ...]:
    """The checked targets of data that makes whichever domains its config lists."""
    if not config.targets:
        raise InputError("data.targets is empty. Name at least one domain, or set it to none.")
    check_roles(config.sources, named_targets(config))
    return named_targets(config)


def holds_nothing_out(config: ConfigDict) -> bool:
    """Whether a ``data`` section asks to train on every row."""
    return config.get("val_fraction") == config.get("test_fraction") == 0


def check_roles(sources: Sequence[str], targets: Sequence[str]) -> None:
    """Refuses lists of domains that lack a source, repeat a name or overlap."""
    if not sources:
        raise InputError("data.sources is empty. Name at least one domain.")
    for key, names in (("data.sources", sources), ("data.targets", targets)):
        for name in names:
            if list(names).count(name) > 1:
                raise InputError(f"{key} names the domain '{name}' twice. Drop one.")
    for name in targets:
        if name in sources:
            raise InputError(
                f"The target '{name}' is also a source ({', '.join(sources)}). A target must stay "
                "unseen: take it out of data.sources or choose other data.targets."
            )


def check_dataset(dataset: Dataset, name: str, validates: bool = True) -> None:
    """Refuses a dataset that training or evaluation would fail on, or misread."""
    if not isinstance(dataset, Dataset):
        raise InputError(
            f"load() of the dataset '{name}' must return a jaxdgp.extend.Dataset, "
            f"not {type(dataset).__name__}; see docs/extending.md."
        )
    for fault in (_input_fault, _column_fault, _value_fault):
        if message := fault(dataset):
            raise InputError(f"In the dataset '{name}', {message}; see docs/extending.md.")
    check_roles(dataset.sources, dataset.targets)
    require_choice("target_objects", dataset.target_objects, TARGET_SPLITS)
    if dataset.image is not None and dataset.image.size is not None:
        require_range("data.image_size", dataset.image.size, 1, LARGEST_SIDE)
    _check_rows(dataset, validates)


def _input_fault(dataset: Dataset) -> str | None:
    inputs, image = dataset.inputs, dataset.image
    if not isinstance(inputs, np.ndarray):
        return f"inputs must be a NumPy array, not {type(inputs).__name__}"
    found = f"{inputs.dtype} {list(inputs.shape)}"
    if image is None:
        if inputs.dtype != np.float32 or inputs.ndim != 2 or not inputs.size:
            return f"inputs must be float32 [rows, features], not {found}, or image must be set"
        # NaN and infinity both carry through to the extremes, which need no copy of the data.
        if not np.isfinite([inputs.min(), inputs.max()]).all():
            return "inputs holds NaN or infinite values"
    elif inputs.dtype != np.uint8 or inputs.ndim != 4 or not inputs.size:
        return f"images must be uint8 [rows, height, width, channels], not {found}"
    elif {len(image.mean), len(image.std)} - {1, inputs.shape[-1]} or min(image.std) <= 0:
        return "image.mean and image.std need one value or one per channel, and std above 0"
    return None


def _column_fault(dataset: Dataset) -> str | None:
    columns = {key: getattr(dataset, key) for key in ("labels", "domains", "splits", "ids")}
    columns |= {k: v for k in ("objects", "groups") if (v := getattr(dataset, k)) is not None}
    columns |= {f"attributes['{key}']": value for key, value in dataset.attributes.items()}
    for key, column in columns.items():
        if not isinstance(column, np.ndarray) or column.shape != dataset.inputs.shape[:1]:
            return f"{key} must be a NumPy array of {len(dataset.inputs)} values, one a row"
        if column.dtype.kind not in "biufU":
            return f"{key} must hold numbers or text, not {column.dtype}: use .astype(str)"
    for key in ("class_names", "sources", "targets"):
        names = getattr(dataset, key)
        if not isinstance(names, tuple) or not all(isinstance(name, str) for name in names):
            return f"{key} must be a tuple of text, not {names!r}"
    return None


def _value_fault(dataset: Dataset) -> str | None:
    labels, classes = dataset.labels, len(dataset.class_names)
    if len(set(dataset.class_names)) < max(classes, 2):
        return f"class_names must be two or more different names, not {dataset.class_names}"
    if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= classes:
        return f"labels must be integers from 0 to {classes - 1}"
    if dataset.domains.dtype.kind != "U":
        return "domains must be text: use .astype(str)"
    if stray := set(dataset.domains.tolist()) - {*dataset.sources, *dataset.targets}:
        return f"the domains {some(sorted(stray))} are neither sources nor targets"
    if stray := set(dataset.splits.tolist()) - {TRAIN, VAL, TEST, PERMUTED}:
        return f"splits must be train, val or test, not {some(sorted(stray))}"
    if len(set(dataset.ids.tolist())) < len(labels):
        return "ids must all differ"
    if "domain" in dataset.attributes:
        return "no attribute may be called 'domain', which is always inferred"
    if dataset.target_objects == "same" and dataset.objects is None:
        return "target_objects='same' needs objects"
    return None


def _check_rows(dataset: Dataset, validates: bool) -> None:
    for source in dataset.sources:
        if not len(dataset.rows(source, TRAIN)):
            raise InputError(f"The source '{source}' has no training rows. Add some, or drop it.")
    scored = TARGET_SPLITS[dataset.target_objects]
    for target in dataset.targets:
        if not any(len(dataset.rows(target, split)) for split in scored):
            raise InputError(f"The target '{target}' has no rows to score. Add some, or drop it.")
    if validates and not len(dataset.source_rows(VAL)):
        raise InputError(
            "The sources have no validation rows, so no epoch could be chosen. They need more "
            "rows, and more than one group (patient) in a class."
        )
    in_sources = np.isin(dataset.domains, dataset.sources)
    is_quantity = looks_like_a_quantity(dataset.class_names)
    if unseen := np.setdiff1d(dataset.labels[~in_sources], dataset.labels[in_sources]).tolist():
        names = some(f"'{dataset.class_names[label]}'" for label in unseen)
        advice = "Check its spelling, remove its rows or choose another target."
        raise InputError(
            f"The class {names} is seen only in the target ({', '.join(dataset.targets)}), so no "
            f"model could learn it. {QUANTITY if is_quantity else advice}"
        )
    if is_quantity:
        warn_once(f"Each of {len(dataset.class_names)} numbers counts as a class. {QUANTITY}")
    trained = dataset.source_rows(TRAIN)
    held_out = np.flatnonzero(in_sources & (dataset.splits != TRAIN))
    if dataset.objects is not None:
        both = np.intersect1d(dataset.objects[trained], dataset.objects[held_out])
        if len(both):
            raise InputError(
                f"The objects {some(both)} are on both sides of the sources' split. "
                "Give all views of an object the same split."
            )
