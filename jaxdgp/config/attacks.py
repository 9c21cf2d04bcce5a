"""The ``attacks`` section of a run's config, which an audit shares."""

import hashlib
import re
from pathlib import Path
from types import ModuleType
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxdgp import registry
from jaxdgp.errors import InputError, require_choice, require_positive, require_range, unknown

THRESHOLD_RULES = ("best", "paper", "class_mean")
CONTRASTS = ("ood", "iid", "shift", "all", "matched", "canary")
# The strongest attack for each kind of access, from the least to the most. They have no files,
# since they pick among the others. Rounded outputs are probabilities with two decimals.
BEST_BY_ACCESS = {
    "rounded": "best_rounded",
    "outputs": "best",
    "views": "best_views",
    "weights": "best_weights",
}
BEST_ROUNDED, BEST, BEST_VIEWS, BEST_WEIGHTS = BEST_BY_ACCESS.values()
# An image, shifted to each of nine places and perhaps mirrored, has so many views beside itself.
MOST_IMAGE_VIEWS = 17
# How many references a run trains, where its model is cheap and the key is not set.
USUAL_REFERENCES = 8
# What an attack's ``NEEDS`` may name, and the parts of its `Evidence` that each brings.
NEEDS = {
    "outputs": ("logits", "margins"),
    "top_class": ("correct",),
    "references": (
        "reference_logits",
        "reference_margins",
        "reference_member",
        "trained_with",
        "trained_without",
    ),
    "records": ("objects", "groups"),
    "online": ("online",),
    "population": ("population",),
    "covariates": ("covariates",),
    "fitting_half": ("known_members", "known_others"),
    "learner": ("learnt",),
    "panel": ("panel", "fitted"),
}
# A user's attack has a column of records.csv, beside these.
_COLUMNS = (
    *("rank", "row", "id", "member", "label", "domain", "object", "group", "margin"),
    *("correct", "flagged", "flagged_at_fpr", "target", "stored"),
)


def attack_defaults() -> ConfigDict:
    """The papers' settings."""
    config = ConfigDict()
    # Rows a side on which an attack is fitted. As many again score it.
    config.size = 2000
    config.threshold = "best"
    # The learnt attacker, for membership and attributes alike. No steps leave it out.
    config.hidden = (8, 4)
    config.steps = 5000
    config.batch_size = 64
    config.learning_rate = 0.001
    # Extra models, in pairs, that LiRA and RMIA compare the run's model with. By default
    # `USUAL_REFERENCES`; or none for a convolutional network, a search or a fleet.
    config.reference_models = placeholder(int)
    config.rmia_a = 0.3
    # Shifted and mirrored views of each image that the attacker queries. Each is a pass of a model.
    config.image_views = 0
    # Whether to attack the last layer's weights. By default, where a model has no other layer.
    config.weights = placeholder(bool)
    # Extra models, each with one training row swapped, that estimate the learner's sensitivity.
    config.neighbours = 0
    # False leaves out mean rank, which may take a second pass over the images.
    config.mean_rank = placeholder(bool)
    # A user's own attacks, each ``path/file.py`` or ``package.module``, and their options by name.
    config.extra = ()
    config.options = {}
    return config


def check_attacks(config: ConfigDict) -> None:
    """Refuses values that no attack can use. ``config`` is the ``attacks`` section."""
    require_range("attacks.size", config.size, 1)
    require_choice("attacks.threshold", config.threshold, THRESHOLD_RULES)
    for width in config.hidden:
        if not isinstance(width, int) or width < 1:
            raise InputError(f"attacks.hidden takes widths such as (8, 4), not {config.hidden}.")
    require_range("attacks.steps", config.steps, 0)
    require_range("attacks.batch_size", config.batch_size, 1)
    require_positive("attacks.learning_rate", config.learning_rate)
    require_range("attacks.reference_models", config.reference_models or 0, 0)
    if (config.reference_models or 0) % 2:
        raise InputError(
            "Reference models come in pairs, so attacks.reference_models must be even, "
            f"not {config.reference_models}."
        )
    require_range("attacks.neighbours", config.neighbours, 0)
    require_range("attacks.rmia_a", config.rmia_a, 0, 1)
    require_range("attacks.image_views", config.image_views, 0, MOST_IMAGE_VIEWS)
    add_attack_options(config)


def users_attacks(config: ConfigDict) -> dict[str, ModuleType]:
    """The modules of ``attacks.extra``, checked, by the name that their metrics take."""
    found: dict[str, ModuleType] = {}
    paths = (config.extra,) if isinstance(config.extra, str) else config.extra or ()
    for path in paths:
        if not registry.is_users(path):
            raise InputError(
                f"attacks.extra takes path/file.py or package.module, not '{path}'. "
                "Built-in attacks run wherever they can, without being named."
            )
        name, module = registry.short_name(path), registry.load("attack", path)
        taken = (*registry.built_in("attack"), *BEST_BY_ACCESS.values(), *_COLUMNS, *found)
        if name in taken or not re.fullmatch(r"[^\W\d][\w-]*", name) or hasattr(ConfigDict, name):
            raise InputError(
                f"The attack {path} cannot be called '{name}'. Rename the file, with letters, "
                "digits and underscores, to a name that no other attack or column has."
            )
        for key, choices in (("NEEDS", NEEDS), ("CONTRASTS", CONTRASTS)):
            given = getattr(module, key, ())
            if not isinstance(given, tuple | list | set):
                raise InputError(f"{key} in {path} must be a tuple, such as ({given!r},).")
            for each in given:
                require_choice(f"entry of {key} in {path}:", each, choices)
        on_panel = "panel" in getattr(module, "NEEDS", ())
        access = getattr(module, "ACCESS", "outputs")
        if on_panel and not hasattr(module, "fit"):
            raise InputError(f"{path} needs 'panel', so it must define fit(config, practice).")
        require_choice(f"ACCESS in {path}:", str(access), ("outputs", "views", "weights"))
        if access != "outputs" and not on_panel:
            raise InputError(
                f"{path} has ACCESS = '{access}', and only a panel holds those signals. Add "
                "'panel' to its NEEDS, or leave ACCESS out."
            )
        found[name] = module
    return found


def add_attack_options(config: ConfigDict) -> None:
    """Makes ``attacks.options`` those of the attacks now named. Values that are set stay."""
    before = config.options.to_dict()
    with config.options.unlocked():
        for name in before:
            del config.options[name]
    for name, module in users_attacks(config).items():
        try:
            options = ConfigDict(module.default_config())
        except Exception as error:
            raise InputError(
                f"default_config() of the attack '{name}' must return a dict of options. "
                f"{type(error).__name__}: {error}"
            ) from error
        for key, value in before.get(name, {}).items():
            if key not in options:
                raise unknown(f"option of the attack '{name}':", key, options)
            with options.ignore_type():
                options[key] = value
        with config.options.unlocked():
            config.options[name] = options


def attack_names(config: ConfigDict) -> list[str]:
    """Every attack that a metric may name."""
    return [*registry.built_in("attack"), *BEST_BY_ACCESS.values(), *users_attacks(config)]


def attack_identity(config: ConfigDict) -> dict[str, Any]:
    """What decides the attacks' results, where the values of the keys do not say it."""
    identity: dict[str, Any] = {"attacks.extra": []}
    for name, module in users_attacks(config).items():
        code = hashlib.sha256(Path(str(module.__file__)).read_bytes()).hexdigest()[:16]
        identity["attacks.extra"].append(f"{name} (sha256:{code})")
    return identity
