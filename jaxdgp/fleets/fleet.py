"""One method's fleet in memory: all that its attacks and reports ever see of it. No jax."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxdgp.evaluation.columns import unit_codes
from jaxdgp.types import TEST, TRAIN, Dataset, Measure, Predictions, References

# With one pair alone, no model would have a reference.
SMALLEST = 4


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
        roles = dataset.sources, dataset.targets, dataset.target_objects
        return Pool(rows=rows, **dict(zip(_ROLES, roles, strict=True)), seed=seed)

    @property
    def roles(self) -> dict[str, Any]:
        """The keywords that the functions of `jaxdgp.evaluation` take."""
        return {name: getattr(self, name) for name in _ROLES}

    def splits(self, half: np.ndarray) -> np.ndarray:
        """The splits of the model that is given the source rows ``half``.

        The objects of its half are its training split in every domain, and those of the other
        half its test split. Validation rows, and objects that only targets hold, stay as they are.
        """
        own, units = np.asarray(self.rows.splits), unit_codes(self.rows)
        dealt = np.isin(own, (TRAIN, TEST))
        in_source = np.isin(np.asarray(self.rows.domains), self.sources)
        in_pool, inside = (
            np.bincount(units, rows)[units] > 0 for rows in (dealt & in_source, half)
        )
        return np.where(dealt & in_pool, np.where(inside, TRAIN, TEST), own)


_ROLES = ("sources", "targets", "target_objects")


class Model(NamedTuple):
    """What a fleet keeps of one model. Arrays hold a value for each of the pool's rows.

    Attributes:
      half: the source rows that it was given.
      member: those of them that the kept weights were really trained on.
      measures: those that need no other model: accuracy, mean rank, and what its method declares.
    """

    logits: np.ndarray
    half: np.ndarray
    member: np.ndarray
    measures: Sequence[Measure] = ()
    notes: Sequence[str] = ()
    history: Sequence[dict[str, Any]] = ()


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Fleet:
    """Whole pairs of models: those at places ``2k`` and ``2k + 1`` have complementary halves.

    Attributes:
      seeds: each model's index, which is its ``seed`` in ``results.csv``. Equal indices mean equal
        halves, whatever the method. A pair that is not finished leaves a gap.
    """

    pool: Pool
    seeds: tuple[int, ...]
    models: Sequence[Model]

    def __len__(self) -> int:
        return len(self.models)

    @property
    def member(self) -> np.ndarray:
        """``[models, rows]``."""
        return np.stack([model.member for model in self.models])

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
