"""Mean rank: how near a model's outputs for one object stay across domains."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxdgp.evaluation.columns import groups_of_units, record_groups, unit_codes
from jaxdgp.evaluation.intervals import grouped
from jaxdgp.methods.matching.by_class import ranks_by_class
from jaxdgp.types import TARGET_SPLITS, TEST, Measure, Predictions

# Queries, their matches, the rows that they stand for, and which of those rows are scored.
_Pair = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class Matches(NamedTuple):
    """What one model's mean rank compares, and a note where that is not two target domains."""

    predictions: Predictions
    pairs: list[_Pair]
    notes: list[str]


def find_matches(
    predictions: Predictions,
    *,
    sources: Sequence[str],
    targets: Sequence[str],
    target_objects: str,
    augmented_logits: Callable[[np.ndarray], np.ndarray] | None,
) -> Matches:
    """Other views of the same objects: in the targets, else in the sources, else augmented.

    Args:
      predictions: of every row of a dataset.
      sources: the source domains.
      targets: the target domains.
      target_objects: which objects count, as in `Dataset`.
      augmented_logits: gives the logits of a random view of some rows; None for a table.
    """
    assert predictions.domains is not None
    assert predictions.splits is not None
    splits = predictions.splits
    wanted = np.isin(splits, TARGET_SPLITS[target_objects])
    rows = {
        name: np.flatnonzero(wanted & (predictions.domains == name))
        for name in (*sources, *targets)
    }
    notes = []
    pairs = list(_shared(predictions, rows, itertools.permutations(targets, 2)))
    if not pairs:
        pairs = list(_shared(predictions, rows, itertools.product(targets, sources)))
        notes = ["Mean rank matches each target example with the same object in the sources."]
    if not pairs and augmented_logits is not None:
        unseen = [rows[name] for name in targets] or [np.flatnonzero(splits == TEST)]
        pairs = [
            (predictions.logits[each], augmented_logits(each), each, np.ones(len(each), bool))
            for each in unseen
            if len(each)
        ]
        notes = ["Domains share no objects, so mean rank matches an image with its augmentation."]
    if not pairs:
        notes = ["Mean rank is not measured: it needs images, or objects that domains share."]
    return Matches(predictions, pairs, notes)


def stability_measures(models: Sequence[Matches]) -> list[list[Measure]]:
    """Each model's ``match/`` measures. All are ranked in one go."""
    every = [(own.predictions, *pair) for own in models for pair in own.pairs]
    if not every:
        return [[] for _ in models]
    pools = [
        at * len(each[0].class_names) + each[0].labels[each[3]] for at, each in enumerate(every)
    ]
    queries, matches = (np.concatenate([each[at] for each in every]) for at in (1, 2))
    found = np.stack(ranks_by_class(queries, matches, np.concatenate(pools)))
    parts = iter(np.split(found, np.cumsum([len(each) for each in pools]), 1))
    return [_measures(own, [next(parts) for _ in own.pairs]) if own.pairs else [] for own in models]


def _shared(
    predictions: Predictions, rows: dict[str, np.ndarray], names: Iterator[tuple[str, ...]]
) -> Iterator[_Pair]:
    """For each pair of domains, the second's rows beside the first's views of their objects."""
    objects = predictions.objects
    if objects is None:
        return
    for first, second in names:
        known, index = np.unique(objects[rows[first]], return_index=True)
        candidates = rows[second]
        scored = np.isin(objects[candidates], known)
        if scored.any():
            # A candidate without a match still competes; its own query is a dummy.
            at = np.where(scored, np.searchsorted(known, objects[candidates]), 0)
            logits = predictions.logits
            yield logits[rows[first][index[at]]], logits[candidates], candidates, scored


def _measures(own: Matches, found: Sequence[np.ndarray]) -> list[Measure]:
    """``found`` has, for each pair, the ranks and those that chance gives."""
    predictions, scored = own.predictions, np.concatenate([pair[3] for pair in own.pairs])
    ranks, chance = np.concatenate(found, 1)[:, scored]
    rows = np.concatenate([pair[2] for pair in own.pairs])[scored]
    _, units = np.unique(unit_codes(predictions)[rows], return_inverse=True)
    groups = groups_of_units(record_groups(predictions)[rows], units)
    return [
        _mean("match/mean_rank", ranks, units, groups, (1.0, np.inf)),
        Measure("match/chance_rank", float(chance.mean())),
        _mean("match/top1", ranks <= 1, units, groups, (0.0, 1.0)),
        _mean("match/top10", ranks <= 10, units, groups, (0.0, 1.0)),
    ]


def _mean(
    metric: str,
    values: np.ndarray,
    units: np.ndarray,
    groups: np.ndarray,
    limits: tuple[float, float],
) -> Measure:
    """A mean, with an interval that takes objects, not rows, as independent."""
    mean, count = float(values.mean()), units.max() + 1
    if count < 2:
        return Measure(metric, mean)
    errors = np.bincount(units, values - mean) / len(values)
    reach = 1.96 * np.linalg.norm(errors) * np.sqrt(count / (count - 1))
    low, high = np.clip([mean - reach, mean + reach], *limits)
    return Measure(metric, mean, float(low), float(high), errors=grouped(errors, groups, count))
