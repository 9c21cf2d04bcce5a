"""Mean rank: how near a model's outputs for one object stay across domains."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jaxdgp.evaluation.columns import groups_of_units, record_groups, unit_codes
from jaxdgp.evaluation.intervals import grouped
from jaxdgp.methods.matching.by_class import ranks_by_class
from jaxdgp.types import TARGET_SPLITS, TEST, Measure, Predictions

# Queries, their matches, the rows that they stand for, and which of those rows are scored.
_Pair = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def stability_measures(
    predictions: Predictions,
    *,
    sources: Sequence[str],
    targets: Sequence[str],
    target_objects: str,
    augmented_logits: Callable[[np.ndarray], np.ndarray] | None,
) -> tuple[list[Measure], list[str]]:
    """The ``match/`` measures, and a note where they are not between target domains.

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
        return [], ["Mean rank is not measured: it needs images, or objects that domains share."]
    return _measures(predictions, pairs), notes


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


def _measures(predictions: Predictions, pairs: list[_Pair]) -> list[Measure]:
    parts = []
    for queries, matches, rows, scored in pairs:
        ranks, chance = ranks_by_class(queries, matches, predictions.labels[rows])
        parts.append((ranks[scored], chance[scored], rows[scored]))
    ranks, chance, rows = map(np.concatenate, zip(*parts, strict=True))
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
