"""Finds, before any training, which sites can take part in measuring."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.data.load import load_dataset
from jaxdgp.errors import InputError, some
from jaxdgp.evaluation.columns import unit_codes
from jaxdgp.types import TARGET_SPLITS

_FEWEST_RECORDS = 10


class Sites(NamedTuple):
    """The final model trains on ``every`` site, and fleets on those that are ``large`` enough.

    Attributes:
      scored: those that are left out in turn.
      unscored: why each of the others is not.
    """

    every: tuple[str, ...]
    large: tuple[str, ...]
    scored: tuple[str, ...]
    unscored: dict[str, str]


def sort_sites(data: ConfigDict, needs_two_classes: bool, begun: Sequence[str]) -> Sites:
    """``data`` is a resolved section that has every site as a source.

    Args:
      begun: the sites that a folder's runs leave out in turn, if those are not all.
    """
    dataset, unscored = load_dataset(data), {}
    units = unit_codes(dataset)
    for site in dataset.sources:
        if len(set(units[dataset.domains == site])) < _FEWEST_RECORDS:
            unscored[site] = f"It has fewer than {_FEWEST_RECORDS} records."
    large = tuple(site for site in dataset.sources if site not in unscored)
    needs_two_classes |= bool(begun) and set(begun) < set(large)
    for site in large if needs_two_classes and len(large) > 1 else ():
        roles = {"sources": tuple(each for each in large if each != site), "targets": (site,)}
        own = load_dataset(ConfigDict({**data, **roles}))
        counted = (own.domains == site) & np.isin(own.splits, TARGET_SPLITS[own.target_objects])
        if len(set(own.labels[counted])) < 2:
            unscored[site] = "Its records to score are of one class, and so have no AUC."
    scored = tuple(site for site in large if site not in unscored)
    if len(scored) < 2:
        reasons = some(f"{site}: {why}" for site, why in unscored.items())
        raise InputError(
            "Choosing leaves each site out in turn, and fewer than two can be scored "
            f"({reasons}) Name another --domain, or train one model: `jaxdgp train "
            "--config.data.targets=none`."
        )
    return Sites(dataset.sources, large, scored, unscored)
