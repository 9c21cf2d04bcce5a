"""How large a leak is, as numbers of people, and how large a one the audit could have missed."""

import dataclasses

import numpy as np
from scipy import special

from jaxdgp.evaluation.attackers import Attack
from jaxdgp.evaluation.contrasts import Contrast
from jaxdgp.evaluation.leakage import Leakage
from jaxdgp.evaluation.membership import is_flagged
from jaxdgp.evaluation.ranking import Rate
from jaxdgp.reports import names

# The first at which enough false positives are expected is the one put into words.
_RATES = (0.01, 0.05, 0.1)
_POWER = 0.8


@dataclasses.dataclass(frozen=True, eq=False)
class Exposure:
    """What the best attack does on the scoring half of one contrast.

    Attributes:
      rate: the false-positive rate that it keeps to.
      found: its true-positive rate there.
      detectable: the AUC that the verdict's tests would find four times in five.
    """

    contrast: Contrast
    attack: Attack
    scores: np.ndarray
    rate: float
    found: Rate
    detectable: float

    def false_positive_rates(self) -> np.ndarray:
        """For every row, the share of non-members that are named before it or with it."""
        sample = self.contrast.scoring
        ladder = self.scores[sample.rows[~sample.positive]]
        order = np.argsort(ladder)
        above = np.cumsum(sample.weights[~sample.positive][order][::-1])[::-1]
        # Searching in order is several times as fast.
        rows, rates = np.argsort(self.scores), np.empty(len(self.scores))
        rates[rows] = np.append(above / above[0], 0)[ladder[order].searchsorted(self.scores[rows])]
        return rates


def measure_exposure(leakage: Leakage, name: str, level: float) -> Exposure:
    """``level`` is the p-value that raises an alarm."""
    contrast, best = leakage.design.contrasts[name], leakage.best[name]
    rate = next((rate for rate in _RATES if not is_flagged(contrast.scoring, rate)), _RATES[-1])
    attack = best.get(f"tpr@{rate}", best["auc"])
    ranking = contrast.scoring.ranking(leakage.scores[name][attack])
    if not ranking.roc.at(rate).tpr and not ranking.roc.at(rate).fpr:
        # The top scores tie, as predicted labels do, so an attacker cannot be that selective.
        rate = min(ranking.roc.fpr[(ranking.roc.fpr > 0) & (ranking.roc.fpr < 1)], default=rate)
    # Tied scores show too little spread. Those of an attack that works would have a rank sum's.
    untied = np.sqrt((1 / contrast.scoring.sizes[0] + 1 / contrast.scoring.others) / 12)
    error = float(max(np.linalg.norm(ranking.auc().errors), untied))
    detectable = min(0.5 + error * float(special.ndtri(1 - level) + special.ndtri(_POWER)), 1.0)
    scores = leakage.scores[name][attack]
    return Exposure(contrast, attack, scores, float(rate), ranking.tpr(rate), detectable)


def in_words(exposure: Exposure, detected: bool, who: str) -> list[tuple[str, str]]:
    """Pairs of an opening and its sentences. ``who`` is what a row stands for, in the plural."""
    found, low, high, wrong = (f"{1000 * share:,.0f}" for share in exposure.found)
    needs = names.needs(exposure.attack.access)
    size = (
        f"At {exposure.found.fpr:.1%} false positives, the best attack{needs} finds "
        f"{exposure.found.tpr:.1%} of the members. "
        f"Of 1,000 {who} that the model was trained on, an attacker finds {found} (between {low} "
        f"and {high}) while wrongly naming {wrong} of 1,000 others. Guessing would find {wrong}."
    )
    tpr, least, most, fpr = exposure.found
    # Where scores tie, the interval reaches down to naming nobody, whatever the leak.
    clear = tpr - fpr > min(tpr - least, most - tpr)
    if detected and not clear:
        size = (
            f"At {exposure.found.fpr:.1%} false positives the leak is too small to measure: of "
            f"1,000 {who} that the model was trained on, an attacker finds at most {high}."
        )
    if not detected:
        if clear:
            size += " Among so many tests, that gap may be luck."
        missed = (
            f"A leak in which these attacks find up to {high} of 1,000 would fit the data too. An "
            f"audit of this size reliably detects only attacks that tell a member from a "
            f"non-member at least {exposure.detectable:.0%} of the time, where guessing gives 50%."
        )
        return [("What was measured.", size), ("What it could have missed.", missed)]
    missed = (
        "A leak confined to a handful of records may not show, nor what a stronger attack would "
        "add. Take the figures as the least that an attacker can do."
    )
    rare = [("When few candidates are members.", _rare(exposure.found))] if clear else []
    return [("How large it is.", size), *rare, ("What it could have missed.", missed)]


def _rare(found: Rate) -> str:
    def right(share: float) -> str:
        hits = share * found.tpr
        return f"{hits / (hits + (1 - share) * found.fpr):.0%}"

    return (
        f"If half of those whom an attacker tries are members, {right(0.5)} of the ones named "
        f"really are. If only one in a hundred is a member, {right(0.01)} of the ones named are."
    )
