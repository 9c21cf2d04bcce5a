"""Several models' signals on the same rows: all that an attack which learns ever sees."""

from typing import NamedTuple

from jaxdgp.attacks.core.arrays import Array, namespace
from jaxdgp.attacks.core.references import Answers, compare, pooled_sums


class Panel(NamedTuple):
    """The models stand in equal groups, a fleet's in pairs.

    Attributes:
      signals: ``[signals, models, rows]``, higher for members. The first is the scaled margin.
      member: ``[models, rows]`` whether each was trained on each row. It is not to be read of an
        attacked model, except in practice.
      chosen: ``[attacked groups, groups]``, true where the second is a reference of the first.
      places: ``[attacked groups]``, which those are. One may come twice. By default, the first.
    """

    signals: Array
    member: Array
    chosen: Array
    places: Array = None

    @staticmethod
    def of_one(signals: Array, reference_member: Array) -> "Panel":
        """The first model is attacked, and the others are its references."""
        xp = namespace(signals, reference_member)
        member = xp.concatenate([xp.zeros_like(reference_member[:1]), reference_member])
        return Panel(signals, member, xp.arange(len(member))[None] > 0)

    def attacked(self, values: Array) -> Array:
        """Of ``[models, rows]`` values, ``[attacked groups, models in a group, rows]``."""
        groups = values.reshape(self.chosen.shape[1], -1, values.shape[1])
        return groups[: len(self.chosen)] if self.places is None else groups[self.places]

    def compare(self, values: Array, gap: Array = 0.0) -> tuple[Answers, Answers]:
        """Of the references with and without each row, in a shape that `attacked` values take.

        A panel may be any block of the rows, so nothing is pooled over them. Each variance is the
        row's own, and a side without references stands at ``gap`` from the other.
        """
        inside, outside = compare(values, self.member, self.chosen, gap=gap)
        return Answers(*(e[:, None] for e in inside)), Answers(*(e[:, None] for e in outside))

    def gap(self, values: Array) -> Array:
        """How far training on a row moves its value, as a mean over these rows."""
        *_, gaps, rows = pooled_sums(values, self.member, self.chosen, 1).sum((1, 2))
        return gaps / namespace(values).maximum(rows, 1)
