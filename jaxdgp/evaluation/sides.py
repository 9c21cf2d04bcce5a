"""One contrast of every attacked model, as ``[models, rows]`` arrays."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxdgp.evaluation import roc
from jaxdgp.evaluation.attackers import Attack
from jaxdgp.evaluation.columns import Records
from jaxdgp.evaluation.contrasts import Contrast, Sample
from jaxdgp.evaluation.intervals import Share, as_share, count_units
from jaxdgp.evaluation.roc import LEAST_FALSE_POSITIVES, RATES, Curves
from jaxdgp.types import Errors, Measure


class Weighted(NamedTuple):
    """As much of a `Sample` as a model in a fleet needs."""

    rows: np.ndarray
    signed_weights: np.ndarray


class Stack:
    """A `Sample` of each model, or None. Rows that weigh nothing fill up the shorter ones.

    Attributes:
      rows: ``[models, rows]`` indices into the predictions.
      weights: ``[models, rows]``, as a `Ranking` takes them.
      members, others: how many rows a model has on each side.
    """

    def __init__(self, samples: Sequence[Any], records: Records) -> None:
        self._records = records
        self._only: Sample | None = samples[0] if len(samples) == 1 else None
        shape = len(samples), max(len(each.rows) for each in samples if each is not None)
        self.rows = np.zeros(shape, np.int32)
        self.weights = np.zeros(shape, float if self._only else np.float32)
        for rows, weights, each in zip(self.rows, self.weights, samples, strict=True):
            if each is not None and (count := len(each.rows)):
                rows[:count], weights[:count] = each.rows, each.signed_weights
        sides = self.weights > 0, self.weights < 0
        self.members, self.others = (int(side.sum()) // len(samples) for side in sides)

    def take(self, scores: np.ndarray, models: np.ndarray | slice = slice(None)) -> np.ndarray:
        """From these models' score for each row of the predictions, one for each row here."""
        found = np.stack([own.take(at) for own, at in zip(scores, self.rows[models], strict=True)])
        found[self.weights[models] == 0] = -np.inf
        return found

    def spread(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `take`, with 0 for the rows that a model's sample lacks."""
        found = np.zeros((len(values), len(self._records.units)), values.dtype)
        models, places = np.nonzero(self.weights)
        found[models, self.rows[models, places]] = values[models, places]
        return found

    def summary(self, scores: np.ndarray) -> list[float]:
        """The models' mean AUC, advantage and true-positive rates."""
        ranking = self._only.ranking(scores[0]) if self._only else None
        curves = roc.roc_statistics(self.take(scores), self.weights, None, ranking)
        return np.nanmean(np.c_[curves.auc, curves.advantage, curves.tpr], 0).tolist()

    def measure(self, scores: np.ndarray) -> tuple[Curves, list[list[Measure]]]:
        """Each model's ``/auc``, and at each rate its ``/tpr@``, ``/fpr@`` and ``/flagged@``.

        A lone model gets the finest intervals. In a fleet it is the `Errors` that count.
        """
        ranking = self._only.ranking(scores[0]) if self._only else None
        given = self.take(scores), self.weights, self._groups
        curves, units = roc.roc_statistics(*given, ranking), self._units
        errors = [roc.tpr_errors(*given, self._totals, curves, at) for at in range(len(RATES))]
        # Many models give many trials, but cannot make up for a handful of records.
        trials = min(self.others * len(scores), LEAST_FALSE_POSITIVES * units)
        trials = self._only.others if self._only else trials  # type: ignore[assignment]

        def share(metric: str, value: float, by_group: np.ndarray) -> Measure:
            measure = Share(as_share(value), by_group, units).measure(metric)
            return measure._replace(errors=Errors(by_group.tolist(), units))

        def of_model(place: int) -> Iterator[Measure]:
            auc = share("/auc", curves.auc[place], curves.errors[place])
            yield ranking.auc().measure("/auc")._replace(errors=auc.errors) if ranking else auc
            for at, rate in enumerate(RATES):
                tpr = share(f"/tpr@{rate}", curves.tpr[place, at], errors[at][place])
                fine = ranking and ranking.tpr(rate)
                yield tpr._replace(ci_low=fine.low, ci_high=fine.high) if fine else tpr
                yield Measure(f"/fpr@{rate}", as_share(curves.fpr[place, at]))
                yield Measure(f"/flagged@{rate}", float(roc.is_few(trials, rate)))

        lacking = np.isnan(curves.auc)
        return curves, [[] if lacks else list(of_model(at)) for at, lacks in enumerate(lacking)]

    @functools.cached_property
    def _groups(self) -> np.ndarray:
        return self._records.groups.astype(np.int16)[self.rows]

    @functools.cached_property
    def _totals(self) -> np.ndarray:
        return roc.side_totals(self.weights, self._groups)

    @functools.cached_property
    def _units(self) -> int:
        """How many independent records the smaller side has, over all of the models."""
        sides = self.rows[self.weights > 0], self.rows[self.weights < 0]
        return min(count_units(self._records.units[rows]) for rows in sides)


class Parts(NamedTuple):
    """What is kept of one model's contrast.

    Attributes:
      samples: its ``whole``, ``picking`` and ``scoring``.
      sizes: the rows of its ``fit_set`` and of its fitting half, or None if it lacks halves.
      decisions: its `decision_measures`.
    """

    samples: Sequence[Sample | Weighted]
    sizes: tuple[int, int] | None
    decisions: Mapping[Attack, Sequence[Measure]]

    @staticmethod
    def of(
        contrast: Contrast, decisions: Mapping[Attack, Sequence[Measure]], alone: bool
    ) -> "Parts":
        samples: list[Any] = [contrast.whole, contrast.picking, contrast.scoring]
        if not alone:
            samples = [
                Weighted(e.rows.astype("i4"), e.signed_weights.astype("f4")) for e in samples
            ]
        sizes = (len(contrast.fit_set), len(contrast.fitting)) if contrast.has_halves else None
        return Parts(samples, sizes, decisions)


class Sides:
    """``parts`` has None for a model that lacks the contrast. ``sizes`` are the first one's."""

    def __init__(self, name: str, parts: Sequence[Parts | None], records: Records) -> None:
        self.name, self.sizes = name, next(filter(None, parts)).sizes
        self.whole, self.picking, self.scoring = (
            Stack([each and each.samples[at] for each in parts], records) for at in range(3)
        )
        self.decisions = [each.decisions if each else {} for each in parts]

    def judged_on(self, attack: Attack) -> Stack:
        """The rows of an attack's AUC, true-positive rates and ROC curve."""
        return self.scoring if attack.is_fitted else self.whole
