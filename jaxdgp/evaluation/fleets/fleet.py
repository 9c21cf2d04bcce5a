"""One method's fleet in memory: all that its attacks and reports ever see of it."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxdgp.attacks.core.rows import rounded
from jaxdgp.evaluation.columns import Records, encode, first_rows
from jaxdgp.evaluation.references import paired_halves
from jaxdgp.seeding import generator
from jaxdgp.types import CANARY, TEST, TRAIN, Dataset, Measure, Predictions, References

_ROLES = ("sources", "targets", "target_objects")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Pool:
    """The rows that the models of a fleet share: the pool, the validation rows and the targets.

    Attributes:
      rows: the dataset's columns and its own splits. Its logits are empty, and none is a member.
      seed: the data's, which settles the halves that models train on and that attacks fit on.
    """

    rows: Predictions
    sources: tuple[str, ...]
    targets: tuple[str, ...]
    target_objects: str
    seed: int

    @staticmethod
    def of(dataset: Dataset, seed: int) -> "Pool":
        shared = {field.name for field in dataclasses.fields(Predictions)} & set(vars(dataset))
        rows = Predictions(
            logits=np.zeros((len(dataset.labels), 0), np.float32),
            member=np.zeros(len(dataset.labels), bool),
            **{name: getattr(dataset, name) for name in shared},
        )
        return Pool(rows=rows, seed=seed, **{name: getattr(dataset, name) for name in _ROLES})

    @property
    def roles(self) -> dict[str, Any]:
        """The keywords that the functions of `jaxdgp.evaluation` take."""
        return {name: getattr(self, name) for name in (*_ROLES, "records")}

    def splits(self, half: np.ndarray) -> np.ndarray:
        """The splits of the model that is given the source rows ``half``.

        The objects of its half are its training split in every domain, and those of the other
        half its test split. Validation rows, and objects that only targets hold, stay as they are.
        """
        units = self.records.units
        return np.where(np.bincount(units, half)[units] > 0, *self._splits_by_side)

    @functools.cached_property
    def records(self) -> Records:
        return Records.of(self.rows)

    @functools.cached_property
    def fitting(self) -> np.ndarray:
        """The fitting half. All models and methods share it, so a fleet can pick one attack."""
        rows, first = self.rows, first_rows(self.records.units)
        domains = encode(np.asarray(rows.domains)[first])[0]
        seed = int(generator(self.seed, "fitting half").integers(2**31))
        halves = paired_halves(domains * len(rows.class_names) + rows.labels[first], 1, seed)
        return halves[0, self.records.units]

    @functools.cached_property
    def _splits_by_side(self) -> list[np.ndarray]:
        """Each row's split for a model that is given its object, and for one that is not."""
        own, units = np.asarray(self.rows.splits), self.records.units
        dealt = np.isin(own, (TRAIN, TEST))
        in_source = np.isin(np.asarray(self.rows.domains), self.sources)
        dealt &= np.bincount(units, dealt & in_source)[units] > 0
        sides = zip(CANARY, (TRAIN, TEST), strict=True)
        return [np.where(np.isin(own, CANARY), a, np.where(dealt, b, own)) for a, b in sides]


class FleetModel(NamedTuple):
    """What a fleet keeps of one model. Arrays hold a value for each of the pool's rows.

    Attributes:
      half: the source rows that it was given.
      member: those of them that the kept weights were really trained on.
      measures: those that need no other model: accuracy, mean rank, and what its method declares.
      signals: as `Predictions` has them.
    """

    logits: np.ndarray
    half: np.ndarray
    member: np.ndarray
    measures: Sequence[Measure] = ()
    notes: Sequence[str] = ()
    history: Sequence[dict[str, Any]] = ()
    signals: Mapping[str, np.ndarray] = {}


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Fleet:
    """Models ``2k`` and ``2k + 1`` have complementary halves, the same ones for every method."""

    pool: Pool
    models: Sequence[FleetModel]

    def __len__(self) -> int:
        return len(self.models)

    @functools.cached_property
    def member(self) -> np.ndarray:
        """``[models, rows]``."""
        return np.stack([model.member for model in self.models])

    def rounded(self) -> "Fleet":
        """As seen through probabilities that are rounded to two decimals."""
        seen = (rounded(model.logits, False, 2).astype(np.float32) for model in self.models)
        models = [
            model._replace(logits=each, signals={})
            for model, each in zip(self.models, seen, strict=True)
        ]
        return dataclasses.replace(self, models=models)

    def predictions(self, place: int) -> Predictions:
        """One model's, as a run would store them, with its own training and test splits."""
        model = self.models[place]
        splits = self.pool.splits(model.half)
        return dataclasses.replace(
            self.pool.rows, logits=model.logits, member=model.member, splits=splits
        )

    def references(self, place: int) -> References:
        """The other pairs. A model's complement would give its membership away."""
        others = [model for at, model in enumerate(self.models) if at // 2 != place // 2]
        return References(
            logits=np.stack([model.logits for model in others]),
            member=np.stack([model.member for model in others]),
        )
