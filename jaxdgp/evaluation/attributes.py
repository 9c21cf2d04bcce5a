"""Attribute inference: can a model's outputs tell a row's domain, colour or sex?"""

import dataclasses
import functools
import itertools
from collections.abc import Mapping

import numpy as np

from jaxdgp.evaluation import intervals
from jaxdgp.evaluation.columns import MOST_NUMBERS, encode, groups_of_units
from jaxdgp.evaluation.contrasts import Design
from jaxdgp.evaluation.learners import Learner, Task
from jaxdgp.results.metrics import ATTRIBUTE_ATTACKS, LOGIT_ACCURACY
from jaxdgp.seeding import generator
from jaxdgp.types import TEST, TRAIN, Measure, Predictions

MOST_VALUES = 50


@dataclasses.dataclass(frozen=True, eq=False)
class Attribute:
    """A column as categories. ``codes`` index ``values``, and are -1 where it is blank."""

    name: str
    codes: np.ndarray
    values: list[str]


def categorise(predictions: Predictions, notes: list[str]) -> list[Attribute]:
    """``domain`` and the other attributes. A measurement such as age is cut into quartiles."""
    columns = {} if predictions.domains is None else {"domain": predictions.domains}
    columns |= {name: c for name, c in predictions.attributes.items() if name not in columns}
    return [_categories(name, np.asarray(column), notes) for name, column in columns.items()]


def _categories(name: str, column: np.ndarray, notes: list[str]) -> Attribute:
    numeric = column.dtype.kind in "fiu"
    known = np.isfinite(column) if numeric else column.astype(str) != ""
    found, distinct = encode(column[known])
    values = [f"{value:.15g}" if numeric else str(value) for value in distinct.tolist()]
    if numeric and len(values) > MOST_NUMBERS:
        edges = np.quantile(column[known], [0.25, 0.5, 0.75], method="lower")
        # Where most rows hold the largest value, the cut must fall below it.
        edges = np.unique(np.minimum(edges, np.sort(distinct)[-2]))
        found = np.searchsorted(edges, column[known])
        middle = [f"over {low:g} up to {high:g}" for low, high in itertools.pairwise(edges)]
        values = [f"up to {edges[0]:g}", *middle, f"over {edges[-1]:g}"]
        notes.append(f"The attribute '{name}' is a number, cut at quartiles: {'; '.join(values)}.")
    elif len(values) > MOST_VALUES:
        common = np.argsort(-np.bincount(found), kind="stable")
        notes.append(
            f"The attribute '{name}' has {len(values):,} values. All but the {MOST_VALUES - 1} "
            "most common count as one."
        )
        found = np.minimum(np.argsort(common), MOST_VALUES - 1)[found]
        values = [*(values[code] for code in common[: MOST_VALUES - 1]), "(any other)"]
    codes = np.full(len(column), -1)
    codes[known] = found
    return Attribute(name, codes, values)


@dataclasses.dataclass(frozen=True, eq=False)
class Inference:
    """One attribute's attack: its rows, and a code from 0 for each value that is in both sets."""

    name: str
    codes: np.ndarray
    fit_rows: np.ndarray
    score_rows: np.ndarray

    def tasks(self, size: int, seed: int) -> dict[str, Task]:
        """One attacker sees every value equally often; another sees them as they come.

        Each comes in two kinds. Probabilities near 0 and 1 hide most of what logits tell.
        """
        rows = generator(seed, f"attribute {self.name}").permutation(self.fit_rows)
        by_value = [rows[self.codes[rows] == code] for code in range(self.codes.max() + 1)]
        share = max(min(2 * size // len(by_value), max(map(len, by_value))), 1)
        even = np.concatenate([np.resize(part, share) for part in by_value])
        sets = {"ai": even[: 2 * size], "ai unbalanced": rows[: 2 * size]}
        return {
            self._learner(mix, kind): Task(chosen, self.codes[chosen], kind == LOGIT_ACCURACY)
            for mix, chosen in sets.items()
            for kind in ATTRIBUTE_ATTACKS
            if mix == "ai" or not self._is_even
        }

    @functools.cached_property
    def _is_even(self) -> bool:
        """Whether the values come about equally often anyway, so that one attacker serves."""
        counts = np.bincount(self.codes[self.fit_rows])
        return bool(counts.max() <= 1.05 * counts.min())

    def _learner(self, mix: str, kind: str) -> str:
        """An attacker's name, which also draws its first weights."""
        return f"{mix} logits/{self.name}" if kind == LOGIT_ACCURACY else f"{mix}/{self.name}"

    def measures(
        self, learners: Mapping[str, Learner], design: Design, groups: np.ndarray
    ) -> list[Measure]:
        groups = groups_of_units(groups, design.units)
        rows, count = self.score_rows, self.codes.max() + 1
        truth, units = self.codes[rows], design.units[rows]
        table = np.zeros((design.classes.max() + 1, count))
        np.add.at(table, (design.classes[self.fit_rows], self.codes[self.fit_rows]), 1)
        totals, classes, prefix = table.sum(0), design.classes[rows], f"ai/{self.name}"
        chance = 1 / int(count)

        def guesses(mix: str) -> dict[str, np.ndarray]:
            return {k: learners[self._learner(mix, k)].guesses(rows) for k in ATTRIBUTE_ATTACKS}

        balanced = guesses("ai")
        even = {**balanced, "baseline": (table / totals).argmax(1)[classes]}
        uneven = {
            **(balanced if self._is_even else guesses("ai unbalanced")),
            # The fraction breaks ties, and answers for a class never met, by the commonest value.
            "baseline": (table + totals / (totals.sum() + 1)).argmax(1)[classes],
            "chance": np.bincount(truth).argmax(),
        }
        return [
            *(
                intervals.balanced_mean(guess == truth, truth, units).measure(
                    f"{prefix}/{kind}", "", groups
                )
                for kind, guess in even.items()
            ),
            Measure(f"{prefix}/chance", chance, chance, chance),
            *(
                intervals.mean(guess == truth, units).measure(f"{prefix}/{kind}", "unbalanced")
                for kind, guess in uneven.items()
            ),
        ]


def plan_inference(
    attribute: Attribute, predictions: Predictions, design: Design, notes: list[str]
) -> Inference | None:
    """Fits on the training splits of all domains and scores on their test splits.

    Predictions without splits, or with a domain that has only one, use the contrasts' halves.
    """
    usable, fitting = attribute.codes >= 0, design.fitting
    if predictions.splits is not None:
        train, test = predictions.splits == TRAIN, predictions.splits == TEST
        usable &= train | test
        domains = np.zeros(len(train)) if predictions.domains is None else predictions.domains
        if test.any() and np.isin(domains[test], domains[train]).all():
            fitting = train
    length = len(attribute.values)
    counts = [
        np.bincount(attribute.codes[usable & s], minlength=length) for s in (fitting, ~fitting)
    ]
    kept = np.all(counts, axis=0)
    if kept.sum() < 2:
        if attribute.name != "domain" or length > 1:
            notes.append(
                f"The attribute '{attribute.name}' was not attacked: it needs two values that "
                "occur both in the rows to fit on and in the rows to score."
            )
        return None
    if not kept.all():
        notes.append(
            f"Inference of '{attribute.name}' leaves out {np.count_nonzero(~kept)} of its "
            f"{length} values, too rare to be both fitted and scored."
        )
    usable &= kept[attribute.codes]
    codes = np.where(usable, np.cumsum(kept)[attribute.codes] - 1, -1)
    rows = np.flatnonzero(usable & fitting), np.flatnonzero(usable & ~fitting)
    return Inference(attribute.name, codes, *rows)
