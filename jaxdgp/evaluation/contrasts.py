"""Who is compared with whom: the contrasts, their halves, and the balanced attack sets."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from jaxdgp.evaluation import intervals
from jaxdgp.evaluation.columns import Records, encode, first_rows, shuffled_ranks, unit_codes
from jaxdgp.evaluation.ranking import Ranking
from jaxdgp.seeding import generator
from jaxdgp.types import TEST, TRAIN, Predictions

_RARE_PATTERN = 10
_ROWS_TO_PICK_ON = 50_000


@dataclasses.dataclass(frozen=True, eq=False)
class Sample:
    """Rows on two sides, which an attack tries to tell apart.

    Attributes:
      rows: indices into the predictions.
      positive: the side that the attack should call "member".
      strata: both sides count as having the same mix of these codes.
      units: codes of the patients, objects or rows that are independent of each other.
      mass: what each row weighs before the strata are evened out; None for 1.
    """

    rows: np.ndarray
    positive: np.ndarray
    strata: np.ndarray
    units: np.ndarray
    mass: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def sizes(self) -> tuple[int, int]:
        """The number of positive and of other rows."""
        positives = int(self.positive.sum())
        return positives, len(self) - positives

    @property
    def others(self) -> float:
        """How many rows of equal mass the other side is worth (Kish)."""
        if self.mass is None or not len(self):
            return self.sizes[1]
        mass = self.mass[~self.positive]
        return float(mass.sum() ** 2 / np.square(mass).sum())

    def take(self, chosen: np.ndarray) -> "Sample":
        """The chosen rows, less those of strata that would be on one side only."""
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        strata = self.strata[chosen]
        chosen = chosen[_counts(strata, self.positive[chosen]).min(0)[strata] > 0]
        units = self.units[chosen]
        units = (np.cumsum(np.bincount(units) > 0) - 1)[units]
        mass = None if self.mass is None else self.mass[chosen]
        return Sample(self.rows[chosen], self.positive[chosen], self.strata[chosen], units, mass)

    def thinned(self, most: int) -> "Sample":
        """About ``most`` rows a side at most, in whole units."""
        if max(self.sizes) <= most:
            return self
        # Multiples of the golden ratio spread evenly, whatever period the order of the rows has.
        lots = self.units * 0.6180339887498949 % 1
        return self.take(lots * np.where(self.positive, *self.sizes) < most)

    @functools.cached_property
    def weights(self) -> np.ndarray:
        """Weights that give both sides one mix of strata, and so keep every row.

        Each stratum gets the smaller of its two shares. That is the average over all ways of
        discarding the surplus, and no row weighs more than its mass.
        """
        if not len(self):
            return np.zeros(0)
        counts = _counts(self.strata, self.positive, self.mass)
        shares = counts / counts.sum(1, keepdims=True)
        weights = shares.min(0)[self.strata] / shares[self.positive.astype(int), self.strata]
        return weights if self.mass is None else weights * self.mass

    @functools.cached_property
    def signed_weights(self) -> np.ndarray:
        """Below 0 for the other side."""
        return np.where(self.positive, self.weights, -self.weights)

    def weights_like(self, other: "Sample") -> np.ndarray:
        """Weights that give both sides the mix of strata of ``other``, which is a part of this."""
        counts = _counts(self.strata, self.positive)
        wanted = np.bincount(other.strata, minlength=counts.shape[1])
        return wanted[self.strata] / counts[self.positive.astype(int), self.strata]

    def draw(self, size: int, rng: np.random.Generator) -> "Sample":
        """At most ``size`` rows a side, without replacement, and as many of each stratum."""
        quota = _counts(self.strata, self.positive).min(0)
        if quota.sum() > size:
            quota = np.diff(np.cumsum(quota) * size // quota.sum(), prepend=0)
        return self.take(shuffled_ranks(2 * self.strata + self.positive, rng) < quota[self.strata])

    def means_if_unlike(self, values: np.ndarray, least: float) -> tuple[float, float] | None:
        """The sides' means of a share for every row, if they differ beyond chance and ``least``."""
        one, other = (
            intervals.mean(values[self.rows[side]], self.units[side], self.weights[side])
            for side in (self.positive, ~self.positive)
        )
        noise = np.hypot(np.linalg.norm(one.errors), np.linalg.norm(other.errors))
        unlike = abs(one.value - other.value) > max(3 * noise, least)
        return (one.value, other.value) if unlike else None

    def ranking(self, scores: np.ndarray) -> Ranking:
        """``scores`` holds one for every row of the predictions."""
        return Ranking(scores[self.rows], self.signed_weights, self.units)


def _counts(strata: np.ndarray, positive: np.ndarray, mass: np.ndarray | None = None) -> np.ndarray:
    """``[2, strata]``: the other rows, then the positive ones."""
    length = strata.max(initial=0) + 1
    return np.bincount(strata + length * positive, mass, 2 * length).reshape(2, length)


@dataclasses.dataclass(frozen=True, eq=False)
class Contrast:
    """One comparison, cut into halves that share no patient or object.

    Attributes:
      whole: all of its rows.
      fitting: the half on which anything may be chosen.
      scoring: the half on which it is then judged.
      fit_set: the balanced attack set within ``fitting``.
      score_set: the one within ``scoring``.
    """

    name: str
    whole: Sample
    fitting: Sample
    scoring: Sample
    fit_set: Sample
    score_set: Sample

    @property
    def has_halves(self) -> bool:
        return bool(len(self.fit_set) and len(self.score_set))

    @functools.cached_property
    def picking(self) -> Sample:
        """As much of the fitting half as it takes to pick an attack."""
        return self.fitting.thinned(_ROWS_TO_PICK_ON)


@dataclasses.dataclass(frozen=True, eq=False)
class Design:
    """The contrasts that the data allows. Arrays hold one value a row of the predictions.

    Attributes:
      classes: the label, or a code for the set of labels of a multi-label row.
      fitting: whether the row is in the fitting half, which is the same for all contrasts.
      unseen: non-members of the source domains that may enter a contrast.
    """

    contrasts: dict[str, Contrast]
    classes: np.ndarray
    units: np.ndarray
    fitting: np.ndarray
    unseen: np.ndarray
    notes: list[str]

    @property
    def home(self) -> Contrast | None:
        """The members against the non-members of their own domains, as far as those are known."""
        return self.contrasts.get("iid") or self.contrasts.get("all")


def design_contrasts(
    predictions: Predictions,
    *,
    sources: Sequence[str],
    targets: Sequence[str],
    target_objects: str,
    size: int,
    seed: int,
    random_split: bool = False,
    fitting: np.ndarray | None = None,
    records: Records | None = None,
) -> Design:
    """Builds ``ood``, ``iid`` and ``shift`` where rows exist for them.

    Without domains there is only ``all``, or ``iid`` if the sides are a ``random_split``.
    ``fitting`` marks the fitting half, where several models must share one.
    """
    notes: list[str] = []
    classes = _class_codes(predictions.labels, notes)
    units = records.units if records else unit_codes(predictions)
    if predictions.domains is None:
        usable = _in_splits(predictions, TRAIN, TEST)
        cells, unseen = classes, usable & ~predictions.member
        sides = {"all": (usable & predictions.member, unseen, np.zeros_like(classes))}
        if random_split:
            unseen = _in_splits(predictions, TEST) & ~seen_objects(predictions)
            sides = {"iid": (usable & predictions.member, unseen, classes)}
    else:
        cells = encode(encode(predictions.domains)[0] * (classes.max() + 1) + classes)[0]
        members, unseen, shifted, outside = _roles(predictions, sources, targets, target_objects)
        sides = {
            "ood": (members, outside, classes),
            "iid": (members, unseen, cells),
            "shift": (unseen, shifted, classes),
        }
    if fitting is None:
        entering = np.any([side for pair in sides.values() for side in pair[:2]], axis=0)
        fitting = _halves(units, cells, predictions.member, entering, generator(seed, "halves"))
    contrasts = {}
    for name, (positive, negative, strata) in sides.items():
        if not (positive.any() and negative.any()):
            continue
        whole = Sample(np.arange(len(units)), positive, strata, units).take(positive | negative)
        if unmatched := np.count_nonzero(positive | negative) - len(whole):
            kind = "class and domain" if name == "iid" else "class"
            notes.append(
                f"The {name} contrast leaves out {unmatched:,} rows whose {kind} the other side "
                f"lacks{'' if len(whole) else ', which is all of them'}."
            )
        if len(whole):
            halves = whole.take(fitting[whole.rows]), whole.take(~fitting[whole.rows])
            rng = generator(seed, name)
            drawn = [half.draw(size, rng) for half in halves]
            contrasts[name] = Contrast(name, whole, *halves, *drawn)
    if target_objects == "same" and "ood" in contrasts:
        notes.append(
            "The non-members of the ood contrast are the training objects as they appear in the "
            "target domains (target_objects='same'). The iid and shift "
            "contrasts use unseen objects."
        )
    notes += _size_notes(list(contrasts.values()), size)
    return Design(contrasts, classes, units, fitting, unseen, notes)


def seen_objects(predictions: Predictions) -> np.ndarray:
    """Whether the model was trained on the row or on another view of its object."""
    if predictions.objects is None:
        return predictions.member
    objects = encode(predictions.objects)[0]
    return np.bincount(objects, predictions.member)[objects] > 0


def _in_splits(predictions: Predictions, *names: str) -> np.ndarray:
    if predictions.splits is None:
        return np.ones(len(predictions.member), bool)
    return np.isin(predictions.splits, names)


def _roles(
    predictions: Predictions, sources: Sequence[str], targets: Sequence[str], target_objects: str
) -> tuple[np.ndarray, ...]:
    """Members, unseen source rows, unseen target rows, and the non-members of ``ood``."""
    domains, seen = np.asarray(predictions.domains), seen_objects(predictions)
    in_source, in_target = np.isin(domains, sources), np.isin(domains, targets)
    usable = _in_splits(predictions, TRAIN, TEST)
    fresh = _in_splits(predictions, TEST) & ~seen
    outside = fresh
    if target_objects == "same":
        twins = _in_splits(predictions, TRAIN) if predictions.objects is None else seen
        outside = usable & twins & ~predictions.member
    members = predictions.member & usable & in_source
    return members, fresh & in_source, fresh & in_target, outside & in_target


def _class_codes(labels: np.ndarray, notes: list[str]) -> np.ndarray:
    if labels.ndim == 1:
        return labels.astype(np.int64)
    # Rows with fewer known labels have smaller losses, so the unknown ones are part of the pattern.
    packed = np.ascontiguousarray(np.packbits(np.hstack([labels > 0, labels < 0]), axis=1))
    patterns = encode(packed.view(f"V{packed.shape[1]}")[:, 0])[0]
    rare = np.bincount(patterns)[patterns] < _RARE_PATTERN
    if rare.mean() <= 0.25:
        return patterns
    notes.append(
        f"{rare.mean():.0%} of the rows have a rare set of labels. They are matched by their "
        "number of labels alone, so some difference in label mix may remain."
    )
    numbers = (labels > 0).sum(1) + (labels < 0).sum(1) * (labels.shape[1] + 1)
    return encode(np.where(rare, -1 - numbers, patterns))[0]


def _halves(
    units: np.ndarray,
    cells: np.ndarray,
    member: np.ndarray,
    entering: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Deals whole units to two halves in turn, within each cell and side."""
    order = np.argsort(~entering, kind="stable")
    first = order[first_rows(units[order])]
    cell = 2 * cells[first] + entering[first]
    ranks = shuffled_ranks(2 * cell + member[first], rng)
    # Both sides of a cell give their odd unit to the same half, and cells take turns at it.
    pairs = _counts(cell, member[first])
    sizes = np.where(pairs.all(0), pairs.min(0), pairs.max(0))
    return ((ranks + (np.cumsum(sizes) - sizes)[cell]) % 2 == 0)[units]


def _size_notes(contrasts: Sequence[Contrast], size: int) -> list[str]:
    notes = [
        f"The {contrast.name} contrast has too few objects to fit an attack on one half and score "
        "it on the other, so it has no accuracy."
        for contrast in contrasts
        if not contrast.has_halves
    ]
    short = [
        f"{len(contrast.fit_set) // 2:,} and {len(contrast.score_set) // 2:,} on `{contrast.name}`"
        for contrast in contrasts
        if contrast.has_halves and min(len(contrast.fit_set), len(contrast.score_set)) < 2 * size
    ]
    if short:
        notes.append(
            f"The data has fewer than the {size:,} rows a side asked for to fit an attack and to "
            f"score it: {'; '.join(short)}."
        )
    return notes
