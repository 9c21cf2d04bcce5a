"""Checks and search ranges that several methods have in common."""

from ml_collections import ConfigDict

from jaxdgp.errors import InputError
from jaxdgp.types import DataSpec

SearchSpace = dict[str, tuple[str | float, ...]]

# Relative to the paper's SGD; a study of another optimiser sets its own ranges.
OPTIMISER_SPACE: SearchSpace = {
    "optim.learning_rate": ("log_uniform", 1e-3, 3e-2),
    "optim.weight_decay": ("log_uniform", 1e-5, 1e-2),
}


def require_two_sources(config: ConfigDict, spec: DataSpec) -> None:
    """Refuses data on which a method that compares domains would silently be ERM."""
    if spec.num_sources < 2:
        raise InputError(
            f"{config.name} compares source domains, and the data has only one. "
            "Add a source, or use erm."
        )


def require_two_domains_a_step(config: ConfigDict) -> None:
    """Refuses a run's config under which a step has no two domains to compare."""
    if config.train.domains_per_step == 1:
        raise InputError(
            f"{config.method.name} compares the domains of a step. Set train.domains_per_step "
            "to at least 2, or leave it unset."
        )
