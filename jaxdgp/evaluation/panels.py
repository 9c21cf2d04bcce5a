"""Runs the attacks that learn from a `Panel`: for a run's or an audit's one model, or a fleet's."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from scipy import sparse

from jaxdgp.attacks.core.panel import Panel
from jaxdgp.attacks.core.references import in_pool
from jaxdgp.attacks.core.rows import scaled_margins
from jaxdgp.config.attacks import BEST_BY_ACCESS
from jaxdgp.evaluation.attackers import Attack
from jaxdgp.evaluation.blocks import RowBlocks
from jaxdgp.evaluation.contrasts import Design
from jaxdgp.types import CANARY, Predictions, References

# With fewer, a practice model's own references would show no spread on either side.
_FEWEST_REFERENCES = 4
# So many, with its own pair.
FEWEST_MODELS = _FEWEST_REFERENCES + 2
_MOST_EXAMPLES = 2**16
_PROGRAMS: dict[tuple[Any, ...], Callable[..., Any]] = {}


class Panels:
    """Every model's signals on every row, from which the attacks get their panels.

    Args:
      logits: of each model. If there is one more than ``member`` has, the first is the attacked
        one, whose members stay unknown.
      member: ``[models, rows]``, from which the attacks learn.
      fitting: the rows on which they do.
      signals: as `References` has them, of each model.
      units: a code for each row, equal for those that an attacker with views pools.
      splits: of the rows. The bounds on epsilon need the canaries' coins to stay unknown.
    """

    def __init__(
        self,
        labels: np.ndarray,
        logits: Sequence[np.ndarray],
        member: np.ndarray,
        *,
        fitting: np.ndarray,
        signals: Mapping[str, np.ndarray] = {},
        units: np.ndarray | None = None,
        splits: np.ndarray | None = None,
    ) -> None:
        pool = in_pool(member)
        margins = np.stack([scaled_margins(each, labels, pool).astype("f4") for each in logits])
        if labels.ndim == 1:
            margins = _without_bias(margins, labels, pool)
        self._signals = {"outputs": margins[None]} | {
            name: each.astype("f4").swapaxes(0, 1) for name, each in signals.items()
        }
        self._known = slice(len(logits) - len(member), None)
        self._member = np.pad(member, ((self._known.start, 0), (0, 0)))
        self.fitting, self._units = fitting, np.arange(len(labels)) if units is None else units
        self._pools = bool(np.bincount(self._units).max() > 1)
        self._plain = splits is None or ~np.isin(splits, CANARY)
        self._fits: dict[tuple[Any, ...], Any] = {}
        self._blocks: dict[tuple[Any, ...], RowBlocks] = {}

    @staticmethod
    def of_one(
        predictions: Predictions, references: References, design: Design, notes: list[str]
    ) -> "Panels":
        """The attacks practise on the references, and never see the model's own members."""
        units = np.arange(len(design.units))
        if design.home is not None:
            inside = np.isin(units, design.home.whole.rows)
            if canaries := design.contrasts.get("canary"):
                inside |= np.isin(design.units, design.units[canaries.whole.rows])
            pooled = pooled_units(design.units, inside)
            if means := design.home.whole.means_if_unlike(1 / np.bincount(pooled)[pooled], 0.01):
                notes.append(
                    "The rows of a patient or object are not pooled: members have "
                    f"{1 / means[0]:.1f} each and others {1 / means[1]:.1f}. That alone tells."
                )
            units = units if means else pooled
        signals = {
            name: np.concatenate([own[None], references.signals[name]])
            for name, own in predictions.signals.items()
            if name in references.signals
        }
        return Panels(
            predictions.labels,
            [predictions.logits, *references.logits],
            references.member,
            fitting=design.fitting,
            signals=signals,
            units=units,
            splits=predictions.splits,
        )

    def of_model(self, attack: Attack, online: bool) -> np.ndarray | None:
        """The first model's scores, with all the others as its references."""
        scores = self.scores(attack, online, np.arange(len(self._member))[None] > 0)
        return None if scores is None else scores[0].astype(float)

    def scores(
        self,
        attack: Attack,
        online: bool,
        chosen: np.ndarray,
        places: np.ndarray | None = None,
        wanted: np.ndarray | None = None,
        *,
        swapped: bool = False,
    ) -> np.ndarray | None:
        """``[attacked models, rows]``, or None if the attack does not apply.

        Args:
          chosen, places: as a `Panel` has them. Only a fleet gives ``places``.
          wanted: marks some rows. Those of other units may then be left at 0.
          swapped: fits on the other half of the rows.
        """
        if attack.access not in self._signals and not (attack.access == "views" and self._pools):
            return None
        accesses = list(BEST_BY_ACCESS)
        allowed = accesses[: accesses.index(attack.access) + 1]
        names = tuple(name for name in allowed if name in self._signals)
        if (key := (attack.program, names, swapped)) not in self._fits:
            self._fits[key] = attack.fit(self._practice(names, self.fitting ^ swapped))
        if (fitted := self._fits[key]) is None:
            return None
        rows = np.arange(len(self._units))
        rows = rows if wanted is None else rows[np.bincount(self._units, wanted)[self._units] > 0]
        # One model is scored on the host. Many repay a compiled program, and run on the device.
        many = places is not None
        if (cut := (names, many, rows.tobytes())) not in self._blocks:
            self._blocks[cut] = RowBlocks([self._member[:, rows], self._of(names)[..., rows]], many)
        score = compiled(attack) if many else attack.score_panel
        fitted, *sets = jax.device_put((fitted, chosen, places)) if many else (fitted, chosen)
        found = self._blocks[cut].map(lambda m, each: score(Panel(each, m, *sets), fitted, online))
        if found is None:
            return None
        scores = np.zeros((len(found), len(self._units)), found.dtype)
        scores[:, rows] = found
        if attack.access == "outputs" or not self._pools:
            return scores
        return (self._pooling @ scores.T).T.take(self._units, 1)

    def _of(self, names: Sequence[str]) -> np.ndarray:
        return np.concatenate([self._signals[name] for name in names])

    @functools.cached_property
    def _pooling(self) -> sparse.csr_array:
        """Views would add up if they were independent, and average if they were all alike."""
        weights = (np.bincount(self._units)[self._units] ** -0.5).astype("f4")
        return sparse.csr_array((weights, (self._units, np.arange(len(weights)))))

    def _practice(self, names: Sequence[str], allowed: np.ndarray) -> Panel | None:
        """Each known model in turn, with the others as its references."""
        if len(member := self._member[self._known]) <= _FEWEST_REFERENCES:
            return None
        rows = np.flatnonzero(allowed & self._plain & member.any(0) & ~member.all(0))
        rows = np.sort(np.random.default_rng(0).permutation(rows)[: _MOST_EXAMPLES // len(member)])
        member = member[:, rows]
        # A model's complement, which shares no member with it, would give its members away.
        chosen = (member @ member.T) & ~np.eye(len(member), dtype=bool)
        if chosen.sum(1).min() < _FEWEST_REFERENCES:
            return None
        return Panel(self._of(names)[:, self._known][:, :, rows], member, chosen)


def pooled_units(units: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Codes that join a unit's rows ``inside`` the sources' pool, and leave all others alone."""
    alone = units.max() + 1 + np.arange(len(units))
    return np.unique(np.where(inside, units, alone), return_inverse=True)[1]


def _without_bias(margins: np.ndarray, labels: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Takes out what each model adds to a whole class, which says nothing of any one row."""
    counts = np.maximum(np.bincount(labels, pool), 1)
    means = np.stack([np.bincount(labels, each * pool) for each in margins]) / counts
    # A small class's mean is mostly its own few rows' leak.
    biases = (means - means.mean(0)) * counts / (counts + 50)
    return margins - biases.astype("f4")[:, labels]


def compiled(attack: Attack) -> Callable[..., Any]:
    """Its `Attack.score_panel`."""
    if attack.program not in _PROGRAMS:
        _PROGRAMS[attack.program] = jax.jit(attack.score_panel, static_argnums=2)
    return _PROGRAMS[attack.program]
