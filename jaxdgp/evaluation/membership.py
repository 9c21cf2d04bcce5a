"""The ``mi/`` measures: of each attack on a contrast, and of the best of them."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxdgp.config.attacks import BEST_BY_ACCESS
from jaxdgp.evaluation.attackers import Attack
from jaxdgp.evaluation.contrasts import Sample
from jaxdgp.evaluation.roc import RATES, Curves, is_few
from jaxdgp.evaluation.sides import Sides, Stack
from jaxdgp.results.curves import Curve
from jaxdgp.results.metrics import WON_BY
from jaxdgp.types import Measure

# By attack, ``[models, rows]``, higher for members.
Scores = Mapping[Attack, np.ndarray]

# Over the root of its rows, about what the learnt attacker's AUC gains on the rows that it fitted.
_OVERFIT = 5.0
# The standard errors by which an attack that a rescaling moves must lead those that it does not.
# Otherwise the scale would decide the pick, and with it the headline.
_CLEAR_LEAD = 3.0
# For what each attack is picked, and its place in a `Stack.summary`.
_PICKS = {"accuracy": 1, "auc": 0, **{f"tpr@{rate}": 2 + at for at, rate in enumerate(RATES)}}
FOUND = f"tpr@{RATES[0]}"


class Ranked(NamedTuple):
    """An attack, as it was measured on some rows of a contrast.

    Attributes:
      prefix: of its metrics.
      only: how those that it stands for end.
    """

    prefix: str
    only: str
    attack: Attack
    contrast: str
    stack: Stack
    curves: Curves


@dataclasses.dataclass(eq=False)
class Membership:
    """What the attacks found, contrast by contrast.

    Attributes:
      measures: of each model.
      curves: by contrast and attack, as a mean over the models.
      best: by contrast, kind of ``best`` and statistic, the strongest attack.
    """

    measures: list[list[Measure]]
    curves: dict[str, dict[str, Curve]] = dataclasses.field(default_factory=dict)
    best: dict[str, dict[str, dict[str, Attack]]] = dataclasses.field(default_factory=dict)
    ranked: list[Ranked] = dataclasses.field(default_factory=list)

    def join(self, other: "Membership") -> None:
        """Takes in what was found on other contrasts."""
        for own, more in zip(self.measures, other.measures, strict=True):
            own += more
        self.curves |= other.curves
        self.best |= other.best
        self.ranked += other.ranked

    def add(
        self,
        sides: Sides,
        scores: Scores,
        rivals: Mapping[str, Sequence[Attack]],
        *,
        only_best: bool = False,
    ) -> None:
        """Measures each attack, and for each kind of ``best`` the strongest of its ``rivals``.

        One attack is picked for all of the models, on the fitting half, and judged on the other.
        """
        alike = {attack.ranks_as: values for attack, values in reversed([*scores.items()])}
        measured = functools.cache(lambda name, stack: stack.measure(alike[name]))
        summary = functools.cache(lambda attack: sides.picking.summary(scores[attack]))
        curves = self.curves.setdefault(sides.name, {})

        def record(title: str, found: Iterable[Sequence[Measure]], only: str = "") -> None:
            prefix = f"mi/{sides.name}/{title}"
            for kept, own in zip(self.measures, found, strict=True):
                kept += [
                    m._replace(metric=prefix + m.metric) for m in own if m.metric.endswith(only)
                ]

        def rank(title: str, attack: Attack, stack: Stack, only: str = "") -> None:
            read, measures = measured(attack.ranks_as, stack)
            record(title, measures, only)
            prefix = f"mi/{sides.name}/{title}"
            self.ranked.append(Ranked(prefix, only, attack, sides.name, stack, read))
            if FOUND.endswith(only) and (only or attack.ranks_as == attack.name):
                curves[title] = Curve(np.nanmean(read.drawn, 0), stack.others)

        for attack in () if only_best else scores:
            if (stack := sides.judged_on(attack)).rows.size:
                record(attack.name, (own.get(attack, ()) for own in sides.decisions))
                rank(attack.name, attack, stack)
        for title, attacks in rivals.items() if sides.sizes else ():
            best = _strongest({a: summary(a) for a in attacks}, sides)
            self.best.setdefault(sides.name, {})[title] = best
            record(title, (own.get(best["accuracy"], ()) for own in sides.decisions))
            for statistic in list(_PICKS)[1:]:
                rank(title, best[statistic], sides.scoring, statistic.removeprefix("tpr"))
            record(title, [[Measure(f"/{WON_BY}{best[FOUND].name}", 1.0)]] * len(self.measures))


def is_flagged(sample: Sample, rate: float) -> bool:
    return is_few(sample.others, rate)


def by_access(attacks: Iterable[Attack]) -> dict[str, list[Attack]]:
    """Those that compete for ``best``, and for each further access that some attack had."""
    found, allowed, attacks = {}, set(), list(attacks)
    for access, title in BEST_BY_ACCESS.items():
        allowed.add(access)
        if any(attack.access == access for attack in attacks):
            found[title] = [attack for attack in attacks if attack.access in allowed]
    return found


def _strongest(found: Mapping[Attack, Sequence[float]], sides: Sides) -> dict[str, Attack]:
    """For ``accuracy``, ``auc`` and each rate, from each attack's summary over some models."""
    learnt = [attack for attack in found if "learner" in attack.needs]
    to_beat = max(each[0] for attack, each in found.items() if attack not in learnt)
    assert sides.sizes
    overfit, picking = _OVERFIT * np.sqrt(sides.sizes[0]) / sides.sizes[1], sides.picking
    # In order of AUC, which so breaks ties.
    rivals = sorted(
        (a for a in found if a not in learnt or found[a][0] - overfit > to_beat),
        key=lambda attack: -found[attack][0],
    )
    values = np.array([found[attack] for attack in rivals], float)
    if any(attack.is_scale_free for attack in rivals):
        # Models that share their records are worth less than their number.
        errors = _standard_errors(values.max(0)[2:], picking.members, picking.others)
        errors /= len(picking.rows) ** 0.25
        values[[not (a.is_scale_free or a.is_users) for a in rivals]] -= _CLEAR_LEAD * errors
    return {name: rivals[values[:, at].argmax()] for name, at in _PICKS.items()}


def _standard_errors(tprs: np.ndarray, members: int, others: int) -> np.ndarray:
    """Roughly, of an AUC, an advantage, and these true-positive rates."""
    spread, tprs = np.sqrt(1 / members + 1 / others), np.maximum(tprs, RATES)
    of_cuts = (tprs * (1 - tprs)) ** 2 / (others * np.array(RATES))
    return np.r_[spread / np.sqrt(12), spread / 2, np.sqrt(tprs * (1 - tprs) / members + of_cuts)]
