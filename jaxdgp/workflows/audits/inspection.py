"""What `audit_model` learns from the model itself, beyond its outputs on the rows as they are."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxdgp.types import Measure
from jaxdgp.workflows.audits.queries import Guesses

FEW_RECORDS = 10


@dataclasses.dataclass(eq=False)
class Contents:
    """What was found inside a model.

    Attributes:
      stored: ``[n]`` marks the rows of which it holds a copy.
      holders: the attributes that hold them.
      unsearched: why a part of the model could not be searched, for each such part.
      rare_categories: the categories and words that it names, and that under `FEW_RECORDS` have.
      small_leaves: the leaves of its trees that rest on under `FEW_RECORDS`.
      foreign: the kinds of its parts in which neither can be counted.
    """

    stored: np.ndarray
    holders: set[str] = dataclasses.field(default_factory=set)
    unsearched: set[str] = dataclasses.field(default_factory=set)
    rare_categories: int = 0
    small_leaves: int = 0
    foreign: set[str] = dataclasses.field(default_factory=set)

    @property
    def stored_rows(self) -> int:
        return int(self.stored.sum())

    def measures(self) -> list[Measure]:
        """A count of 0 is left out unless all of the model was looked at."""
        counts = {
            "stored_rows": (self.stored_rows, self.unsearched),
            "rare_categories": (self.rare_categories, self.unsearched | self.foreign),
            "small_leaves": (self.small_leaves, self.unsearched | self.foreign),
        }
        return [
            Measure(f"model/{name}", float(count))
            for name, (count, gaps) in counts.items()
            if count or not gaps
        ]


@dataclasses.dataclass(frozen=True, eq=False)
class Inspection:
    """``guesses`` holds, by attribute, those of the query attack or why it could not run.

    With ``stand_in``, all but the ``contents`` are of a model that was trained on half of the rows.
    """

    contents: Contents
    guesses: Mapping[str, Guesses | str]
    stand_in: bool

    def described(self) -> dict[str, Any]:
        """For ``audit.json``. Each of the ``attributes`` has why it was not tried, if so."""
        contents = self.contents
        counts = ("stored_rows", "rare_categories", "small_leaves")
        return {
            **{key: getattr(contents, key) for key in counts},
            **{key: sorted(getattr(contents, key)) for key in ("holders", "unsearched", "foreign")},
            "attributes": {
                k: why if isinstance(why, str) else "" for k, why in self.guesses.items()
            },
            "stand_in": self.stand_in,
        }
