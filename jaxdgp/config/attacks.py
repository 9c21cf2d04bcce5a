"""The ``attacks`` section of a run's config, which an audit shares."""

from ml_collections import ConfigDict

from jaxdgp.errors import InputError, require_choice, require_positive, require_range

THRESHOLD_RULES = ("best", "paper", "class_mean")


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
    # Extra models, in pairs, that LiRA and RMIA compare the run's model with.
    config.reference_models = 0
    config.rmia_a = 0.3
    # Extra models, each with one training row swapped, that estimate the learner's sensitivity.
    config.neighbours = 0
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
    require_range("attacks.reference_models", config.reference_models, 0)
    if config.reference_models % 2:
        raise InputError(
            "Reference models come in pairs, so attacks.reference_models must be even, "
            f"not {config.reference_models}."
        )
    require_range("attacks.neighbours", config.neighbours, 0)
    require_range("attacks.rmia_a", config.rmia_a, 0, 1)
