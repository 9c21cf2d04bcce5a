"""What makes two runs the same run, and two evaluations the same evaluation."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.config.attacks import attack_identity
from jaxdgp.config.defaults import COMPONENTS
from jaxdgp.config.given import flatten
from jaxdgp.types import Dataset

_WEIGHT_SECTIONS = ("seed", "data", "model", "method", "train", "optim")
_EVALUATION_SECTIONS = ("name", "attacks", "report")
_EVALUATION_KEYS = ("data.target_objects", "data.attributes")
FINGERPRINT = "the data"


def _hash(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()[:16]


def _as_json(values: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(values))


def training_identity(config: ConfigDict, dataset: Dataset) -> dict[str, Any]:
    """The data's fingerprint and the keys that change the weights. Files count by content."""
    identity = {
        key: value
        for key, value in flatten(config).items()
        if key.partition(".")[0] in _WEIGHT_SECTIONS
        and key not in _EVALUATION_KEYS
        and not (key.startswith("data.") and key.endswith(("path", ".network")))
    }
    for section, kind in COMPONENTS.items():
        name = config[section].name
        if registry.is_users(name):
            code = _hash(registry.source(kind, name))
            identity[f"{section}.name"] = f"{registry.short_name(name)} ({code})"
    if (weights := config.model.pretrained) and Path(weights).expanduser().exists():
        from jaxdgp.models.nn.pretrained import digest

        identity["model.pretrained"] = f"sha256:{digest(weights)[:16]}"
    return _as_json({**identity, FINGERPRINT: dataset.fingerprint})


def naming_identity(dataset: Dataset) -> dict[str, str]:
    """The parts of the data that change a trained model's results, and not its weights."""
    columns = (dataset.ids, *(dataset.attributes[name] for name in sorted(dataset.attributes)))
    names = repr([list(dataset.class_names), *(column.tolist() for column in columns)])
    return {"ids and attributes": _hash(names.encode())}


def evaluation_identity(config: ConfigDict, variant: str) -> dict[str, Any]:
    """The keys that change the results of a trained model."""
    values = {
        key: value
        for key, value in flatten(config).items()
        if key.partition(".")[0] in _EVALUATION_SECTIONS or key in _EVALUATION_KEYS
    }
    return _as_json({**values, **attack_identity(config.attacks), "variant": variant})


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """How a folder's identity differs."""
    found = {
        key: f"{key} was {stored.get(key)!r} and is now {value!r}"
        for key, value in wanted.items()
        if stored.get(key) != value
    }
    if found.pop(FINGERPRINT, None) and not any(key.startswith("data.") for key in found):
        found[FINGERPRINT] = "the data has changed"
    return list(found.values())
