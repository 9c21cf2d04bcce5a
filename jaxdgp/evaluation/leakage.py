"""Attacks one model, of a run or an audit."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.config.attacks import BEST
from jaxdgp.errors import RunFailed
from jaxdgp.evaluation.attackers import Attack, load_attacks, trusted
from jaxdgp.evaluation.attributes import Attribute
from jaxdgp.evaluation.columns import Records
from jaxdgp.evaluation.contrasts import Design
from jaxdgp.evaluation.engine import Record, evaluate
from jaxdgp.evaluation.membership import is_flagged
from jaxdgp.evaluation.roc import LEAST_FALSE_POSITIVES, RATES
from jaxdgp.evaluation.rounding import rounded_measures
from jaxdgp.results.curves import Curve
from jaxdgp.types import Measure, Predictions, References


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Leakage:
    """An `Evaluation` of one model, with what its `Target` holds.

    Attributes:
      curves: by contrast and attack.
      best: by contrast and statistic, the strongest attack with all the access that it had.
    """

    measures: list[Measure]
    notes: list[str]
    design: Design
    attributes: Sequence[Attribute]
    records: Records
    evidence: Mapping[str, Any]
    scores: Mapping[str, Mapping[Attack, np.ndarray]]
    biased: bool
    curves: Mapping[str, Mapping[str, Curve]]
    best: Mapping[str, Mapping[str, Attack]]

    @property
    def is_strong(self) -> bool:
        """Whether attacks with reference models compete for ``best``."""
        return "reference_member" in self.evidence and not self.biased

    @property
    def memorisation_curves(self) -> dict[str, Curve]:
        """On ``iid``: the best attack at 1% false positives, then each that can be trusted."""
        if "iid" not in self.best:
            return {}
        names = BEST, *(attack.name for attack in trusted(self.scores["iid"], self.biased))
        return {name: self.curves["iid"][name] for name in names}


def evaluate_leakage(
    predictions: Predictions,
    config: ConfigDict,
    *,
    seed: int,
    references: References | None = None,
    delta: float = 0.0,
    audit: bool = False,
    **roles: Any,
) -> Leakage:
    """The arguments are those of `Record` and `evaluate`."""
    for given in (predictions, references):
        if given is not None and not np.isfinite(given.logits).all():
            raise RunFailed("A model's outputs are NaN or infinite. Try a lower learning rate.")
    attacks = [
        attack
        for attack in load_attacks(config, audit)
        if not (predictions.loss_only and attack.reads_classes)
    ]
    record = Record(
        seeds=[seed],
        deltas=[delta],
        predictions=lambda _: predictions,
        references=lambda _: references,
        roles=roles,
    )
    found = evaluate(record, attacks, config, audit)
    target, membership = found.first, found.membership
    measures, home = membership.measures[0], target.design.home
    if home and home.name in membership.best and not predictions.loss_only:
        measures += rounded_measures(target, found.records)
    return Leakage(
        measures=measures,
        notes=[*target.notes, *_flag_notes(target.design)],
        design=target.design,
        attributes=found.attributes,
        records=found.records,
        evidence=target.evidence,
        scores=target.scores,
        biased=target.biased,
        curves=membership.curves,
        best={name: [*picks.values()][-1] for name, picks in membership.best.items()},
    )


def _flag_notes(design: Design) -> Iterator[str]:
    for rate in RATES:
        if few := [n for n, c in design.contrasts.items() if is_flagged(c.whole, rate)]:
            yield (
                f"True-positive rates at {100 * rate:g}% false positives are flagged as unreliable "
                f"({', '.join(few)}): they need "
                f"{round(LEAST_FALSE_POSITIVES / rate):,} non-members."
            )
