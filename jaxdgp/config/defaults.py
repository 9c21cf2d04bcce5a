"""Every key of a run, with its default. A stored folder keeps the values that it was made with."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxdgp import registry
from jaxdgp.config.attacks import attack_defaults
from jaxdgp.config.given import with_given

# The sections whose keys depend on the component that their `name` chooses, and its kind.
COMPONENTS = {"data": "dataset", "model": "model", "method": "method"}


def section_defaults(section: str, name: str) -> ConfigDict:
    """The ``data``, ``model`` or ``method`` section for the component called ``name``."""
    config = ConfigDict(registry.load(COMPONENTS[section], name).default_config())
    config.unlock()
    config.name = name
    shared = {
        "data": {"seed": placeholder(int), "canaries": 0, "canary_copies": False},
        "model": {
            "dtype": "float32",
            "pretrained": placeholder(str),
            "freeze": "none",
            "neck": (),
        },
        "method": {},
    }
    for key, value in shared[section].items():
        if key not in config:
            config[key] = value
    return config


def model_section(keys: Mapping[str, Any]) -> ConfigDict:
    """A ``model`` section with these keys, and the defaults of the rest."""
    return ConfigDict(section_defaults("model", keys["name"]).to_dict() | dict(keys))


def run_config(dataset: str, model: str, method: str = "erm") -> ConfigDict:
    """A run's config with every default, for a config file to adjust.

    Each argument is a built-in name, ``path/file.py`` or ``package.module``.
    """
    config = ConfigDict()
    config.name = registry.short_name(dataset)
    config.seed = 0
    config.data = section_defaults("data", dataset)
    config.model = section_defaults("model", model)
    config.method = section_defaults("method", method)
    config.train = {
        "epochs": placeholder(int),
        "steps": placeholder(int),
        "batch_size": 16,
        "domains_per_step": placeholder(int),
        "keep": "best",
        "rare_below": placeholder(float),
        "threshold": placeholder(float),
        "validate_every": placeholder(int),
        "sampling": "balanced",
        "augment": "none",
        "average": "none",
        "ema_decay": 0.999,
    }
    config.train.epochs = 25
    config.optim = {
        "name": "sgd",
        "learning_rate": 0.01,
        "momentum": 0.9,
        "weight_decay": 5e-4,
        "schedule": "constant",
        "period_epochs": 25,
        "warmup_steps": 0,
    }
    config.attacks = attack_defaults()
    config.parallel = {
        "devices_per_run": placeholder(int),
        "runs_at_once": placeholder(int),
        "data_memory_mb": placeholder(float),
        "convolutions": "auto",
    }
    config.checkpoint = {"every_seconds": 300.0, "every_steps": placeholder(int), "keep": 2}
    config.report = {"examples": False}
    return with_given(config, [f"{section}.name" for section in COMPONENTS])
