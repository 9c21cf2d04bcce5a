"""Who is exposed: how often a fleet's best attack names each record, and each group of them.

Arrays are ``[models, rows]``, over the rows of ``iid``. ``named`` marks whom the attack calls a
member at 1% false positives over all groups, and ``weights`` tells members from the others.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxdgp.evaluation.attributes import MOST_VALUES, Attribute
from jaxdgp.evaluation.engine import Evaluation
from jaxdgp.evaluation.fleets.fleet import Pool
from jaxdgp.evaluation.intervals import count_units
from jaxdgp.evaluation.roc import roc_statistics
from jaxdgp.results.metrics import ABOVE_REST, NAMED, WRONGLY_NAMED
from jaxdgp.types import GROUPS, Errors, Measure

_FEWEST_UNITS = 10


class Risks(NamedTuple):
    """The columns of the records' file, and the share of records that most models give away."""

    columns: dict[str, np.ndarray]
    mostly_found: float


def expose(pool: Pool, found: Evaluation, scores: np.ndarray, margins: np.ndarray) -> Risks:
    """Adds the groups' measures to each model's. ``scores`` and ``margins`` are of all rows."""
    whole = found.sides["iid"].whole
    own = whole.take(scores)
    named = whole.spread(own >= roc_statistics(own, whole.weights).cut[:, :1])
    weights = whole.spread(whole.weights)
    rows = np.flatnonzero(weights.any(0))
    given = rows, weights[:, rows], named[:, rows]
    by_group = _group_measures(pool, found.attributes, *given)
    for measures, each in zip(found.membership.measures, by_group, strict=True):
        measures += each
    return _record_risks(pool, *given, margins[:, rows])


def _record_risks(
    pool: Pool, rows: np.ndarray, weights: np.ndarray, named: np.ndarray, margins: np.ndarray
) -> Risks:
    """The most exposed first."""
    sides = weights > 0, weights < 0
    counts = [side.sum(0) for side in sides]
    found, wrongly = ((named & side).sum(0) for side in sides)
    inside, outside = (
        (margins * side).sum(0) / np.maximum(count, 1)
        for side, count in zip(sides, counts, strict=True)
    )
    squares = np.square(margins - np.where(sides[0], inside, outside)) * (weights != 0)
    deviation = np.sqrt(squares.sum(0) / np.maximum(sum(counts) - 2, 1))
    separation = np.where(
        np.all(counts, 0), (inside - outside) / np.maximum(deviation, 1e-6), np.nan
    )
    risk, data = np.where(counts[0], found / np.maximum(counts[0], 1), np.nan), pool.rows
    described = {
        "id": data.ids,
        "label": np.array(data.class_names, object)[data.labels],
        "domain": data.domains,
        "object": data.objects,
        "group": data.groups,
    }
    columns = {name: each[rows] for name, each in described.items() if each is not None} | {
        "risk": risk,
        "member_of": counts[0],
        "found": found,
        "non_member_of": counts[1],
        "wrongly_named": wrongly,
        "separation": separation,
    }
    order = np.lexsort((-separation, -risk))
    return Risks({name: each[order] for name, each in columns.items()}, float(np.mean(risk > 0.5)))


def _group_measures(
    pool: Pool,
    attributes: Sequence[Attribute],
    rows: np.ndarray,
    weights: np.ndarray,
    named: np.ndarray,
) -> list[list[Measure]]:
    """Each model's ``exposure/`` measures, for every class, domain and value of an attribute."""
    labels, groups = pool.rows.labels, pool.records.groups
    common = np.argsort(-np.bincount(labels), kind="stable")[:MOST_VALUES]
    classes = np.where(np.isin(labels, common), labels, -1)
    found: list[list[Measure]] = [[] for _ in weights]
    for column in (Attribute("class", classes, list(pool.rows.class_names)), *attributes):
        codes, units = column.codes[rows], pool.records.units[rows]
        values, places = np.unique(codes, return_inverse=True)
        sizes = [count_units(units[codes == value]) for value in values]
        for own, signed, hits in zip(found, weights, named, strict=True):
            # By value, side, whether named, and group of `Errors`.
            cells = ((places * 2 + (signed < 0)) * 2 + hits) * GROUPS + groups[rows]
            table = np.bincount(cells, signed != 0, len(values) * 4 * GROUPS)
            table = table.reshape(-1, 2, 2, GROUPS)
            for value, size, counts in zip(values, sizes, table, strict=True):
                if value >= 0 and min(size, sum(sizes) - size) >= _FEWEST_UNITS:
                    title = f"{column.name}={column.values[value]}"
                    own += _measures(title, counts, table.sum(0) - counts, size)
    return found


def _measures(title: str, own: np.ndarray, rest: np.ndarray, units: int) -> Iterator[Measure]:
    counts = np.concatenate([own, rest])
    totals = counts.sum((1, 2))
    if not totals.all():
        return
    rates = counts[:, 1].sum(1) / totals
    errors = (counts[:, 1] - rates[:, None] * counts.sum(1)) / totals[:, None]
    # A group whose non-members are named as often as its members is not exposed by that.
    mixes = {NAMED: (1, 0, 0, 0), WRONGLY_NAMED: (0, 1, 0, 0), ABOVE_REST: (1, -1, -1, 1)}
    for metric, mix in mixes.items():
        yield Measure(metric, float(mix @ rates), None, None, title, Errors(mix @ errors, units))
