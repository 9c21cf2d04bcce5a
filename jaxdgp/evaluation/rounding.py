"""Attacks a model whose answers say less, by an attacker who does the same to the references."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from jaxdgp.attacks.core.rows import in_blocks, is_correct, margins, rounded
from jaxdgp.config.attacks import BEST_ROUNDED
from jaxdgp.evaluation.attackers import Attack, score_contrasts, trusted
from jaxdgp.evaluation.columns import Records
from jaxdgp.evaluation.contrasts import Contrast, Design, Sample
from jaxdgp.evaluation.membership import Membership
from jaxdgp.evaluation.panels import Panels
from jaxdgp.evaluation.references import reference_parts
from jaxdgp.evaluation.sides import Parts, Sides
from jaxdgp.evaluation.target import Target
from jaxdgp.evaluation.thresholds import decision_measures
from jaxdgp.seeding import generator
from jaxdgp.types import Measure

# Of each side of each half. More would sharpen the figures little, and slow a large audit.
_MOST_ROWS, _MOST_SCORES = 10_000, 500_000


def attack_again(
    contrast: Contrast,
    attacks: Iterable[Attack],
    evidence: Mapping[str, Any],
    design: Design,
    change: Callable[..., np.ndarray],
) -> tuple[np.ndarray, Contrast, dict[Attack, np.ndarray]]:
    """Some of the rows, the contrast as indices into those, and the built-in attacks' scores.

    ``change(logits, multi_label)`` gives the logits that the attacker can work out.
    """
    rows, few = _thinned(contrast, min(_MOST_ROWS, _MOST_SCORES // evidence["logits"].shape[1]))
    if not few.has_halves:
        return rows, few, {}
    labels, fitting = evidence["labels"][rows], design.fitting[rows]
    change = functools.partial(change, multi_label=labels.ndim == 2)
    logits = in_blocks(change, evidence["logits"][rows])
    parts = {"labels": labels, "classes": evidence["classes"][rows], "logits": logits}
    parts |= {"margins": margins(logits, labels), "correct": is_correct(logits, labels)}
    theirs, member = [], np.zeros((0, len(rows)), bool)
    if "reference_logits" in evidence:
        theirs = [in_blocks(change, each[rows]) for each in evidence["reference_logits"]]
        member = evidence["reference_member"][:, rows]
        parts |= reference_parts(np.stack([margins(each, labels) for each in theirs]), member)
        parts["reference_logits"], parts["online"] = None, evidence["online"]
    parts["panel"] = Panels(labels, [logits, *theirs], member, fitting=fitting)
    attacks = [a for a in attacks if not a.is_users and a.sees_model and a.access == "outputs"]
    return rows, few, score_contrasts(attacks, {few: parts}, fitting)[few.name]


def best_measures(
    few: Contrast, scores: Mapping[Attack, np.ndarray], title: str, records: Records
) -> tuple[list[Measure], Attack]:
    """The ranking measures of the best of some scores, and the attack that decides best."""
    sides = Sides(few.name, [Parts.of(few, {}, alone=True)], records)
    found, stacked = Membership([[]]), {attack: each[None] for attack, each in scores.items()}
    found.add(sides, stacked, {title: list(scores)}, only_best=True)
    return found.measures[0], found.best[few.name][title]["accuracy"]


def rounded_measures(target: Target, records: Records) -> list[Measure]:
    """Those of ``best_rounded``."""
    design, home, evidence = target.design, target.design.home, target.evidence
    if home is None or "logits" not in evidence:
        return []
    change = functools.partial(rounded, digits=2)
    rows, few, scores = attack_again(home, target.scores[home.name], evidence, design, change)
    if not (scores := trusted(scores, target.biased)):
        return []
    # Rounding ties many rows. An attacker picks among them by lot, and so uses all of its rate.
    lots = 1e-9 * generator(target.seed, "rounded ties").random(len(rows))
    scores = {attack: values + lots for attack, values in scores.items()}
    records = records.take(rows)
    ranked, best = best_measures(few, scores, BEST_ROUNDED, records)
    given = design.classes[rows], target.seed, records.groups
    decided = decision_measures(few, {best: scores[best]}, *given)[best]
    return [m._replace(metric=f"mi/{few.name}/{BEST_ROUNDED}{m.metric}") for m in decided] + ranked


def _thinned(contrast: Contrast, most: int) -> tuple[np.ndarray, Contrast]:
    halves = [half.thinned(most) for half in (contrast.fitting, contrast.scoring)]
    rows = np.sort(np.concatenate([half.rows for half in halves]))
    fitting, scoring = (_within(half, rows) for half in halves)
    # The halves stand in for the attack sets, and one for the whole.
    return rows, Contrast(contrast.name, scoring, fitting, scoring, fitting, scoring)


def _within(sample: Sample, rows: np.ndarray) -> Sample:
    return dataclasses.replace(sample, rows=np.searchsorted(rows, sample.rows))
