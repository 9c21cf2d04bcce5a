"""Which of the domains found in the data are sources, which are targets, and which rows stay."""

from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.data.checks import check_roles, named_targets
from jaxdgp.data.splits import stratified_order
from jaxdgp.errors import InputError, require_choice, require_positive, some
from jaxdgp.seeding import generator
from jaxdgp.types import TRAIN


def in_order(names: np.ndarray) -> tuple[str, ...]:
    """The distinct names, sorted as numbers if they all are."""
    distinct = sorted(set(names.tolist()))
    try:
        return tuple(sorted(distinct, key=float))
    except ValueError:
        return tuple(distinct)


def choose_roles(
    config: ConfigDict, found: Sequence[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The sources and the targets. With no ``data.sources``, every other domain is a source."""
    targets = named_targets(config, found)
    if len(found) < 2 and (targets or not config.targets):
        raise InputError(
            f"The data has one domain, '{found[0]}'. It needs two or more: sources to train on "
            "and a target that stays unseen. To train without one, set data.targets=none."
        )
    if not config.targets:
        raise InputError(
            f"Name the unseen domain with --config.data.targets. Choices: {some(found, 40)}. "
            "Or give none, to train on all; or run `jaxdgp study`, which leaves each out in turn."
        )
    for name in (*targets, *config.sources):
        require_choice("domain", name, found)
    sources = tuple(config.sources or (name for name in found if name not in targets))
    if not sources:
        raise InputError("data.targets names every domain. Leave at least one to train on.")
    check_roles(sources, targets)
    return sources, targets


def rows_in_use(
    config: ConfigDict,
    sources: Sequence[str],
    domains: np.ndarray,
    labels: np.ndarray,
    splits: np.ndarray,
) -> np.ndarray:
    """The rows of the sources and targets, less a source's training rows past ``per_domain``."""
    used = np.isin(domains, (*sources, *config.targets))
    if config.per_domain is not None:
        require_positive("data.per_domain", config.per_domain)
        most = 0
        for name in sources:
            rows = np.flatnonzero((domains == name) & (splits == TRAIN))
            order = stratified_order(labels[rows], generator(config.seed, f"keep {name}"))
            used[rows[order[config.per_domain :]]] = False
            most = max(most, len(rows))
        if config.per_domain > most:
            raise InputError(
                f"data.per_domain is {config.per_domain}, but the largest source has {most} "
                "training rows. Ask for fewer, or leave it unset to use all."
            )
    return np.flatnonzero(used)
