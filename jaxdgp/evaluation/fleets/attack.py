"""Attacks every model of a fleet, each with the other pairs as its references."""

import dataclasses
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.config.attacks import BEST, BEST_ROUNDED
from jaxdgp.evaluation.accuracy import accuracy_measures
from jaxdgp.evaluation.attackers import load_attacks, trusted
from jaxdgp.evaluation.contrasts import design_contrasts
from jaxdgp.evaluation.engine import Record, evaluate
from jaxdgp.evaluation.fleets.exposure import Risks, expose
from jaxdgp.evaluation.fleets.fleet import Fleet
from jaxdgp.evaluation.fleets.jackknife import left_out_means
from jaxdgp.evaluation.fleets.scores import FleetScores
from jaxdgp.evaluation.membership import FOUND, Membership
from jaxdgp.evaluation.sides import Parts, Sides
from jaxdgp.evaluation.threads import started
from jaxdgp.results.curves import Curve
from jaxdgp.types import VAL, Measure

_ON_PATHS = ("accuracy/val", "auc/val", "accuracy/ood", "auc/ood")


@dataclasses.dataclass(eq=False)
class Attacked:
    """What the attacks found in one fleet.

    Attributes:
      measures: of each model.
      notes: of each model.
      left_out: by metric, the fleet's mean when the attack is redone without each pair.
      curves: on ``iid``, by attack, as a mean over the models.
    """

    measures: list[list[Measure]]
    notes: list[list[str]] = dataclasses.field(default_factory=list)
    left_out: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    curves: dict[str, Curve] = dataclasses.field(default_factory=dict)
    risks: Risks | None = None

    def add_best(self, sides: Sides, fleet: Fleet, config: ConfigDict, title: str) -> None:
        """The best attack on ``iid`` alone, among those that need no loop over the models."""
        scores = FleetScores(fleet, load_attacks(config, audit=False), brief=True)
        found, seen = Membership(self.measures), trusted(scores.on("iid"), biased=False)
        found.add(sides, seen, {title: list(seen)}, only_best=True)
        self.curves |= found.curves["iid"]
        self.left_out |= left_out_means(scores, found.ranked)


def attack_fleet(fleet: Fleet, config: ConfigDict) -> Attacked:
    """``config`` is the ``attacks`` section."""
    attacks = load_attacks(config, audit=False)
    # These compile while the learnt attackers do.
    scoring = started(FleetScores, fleet, attacks)
    declared = [{each.metric: each.value for each in model.measures} for model in fleet.models]
    record = Record(
        seeds=range(len(fleet)),
        deltas=[each.get("privacy/delta", 0.0) for each in declared],
        predictions=fleet.predictions,
        references=fleet.references,
        roles=fleet.pool.roles | {"fitting": fleet.pool.fitting},
        mapped=lambda contrast: scoring().on(contrast),
    )
    whole = evaluate(record, attacks, config)
    membership, scores = whole.membership, scoring()
    left_out = started(left_out_means, scores, membership.ranked)
    found = Attacked(membership.measures, whole.notes, {}, membership.curves.get("iid", {}))
    if "iid" in membership.best:
        sides, best = whole.sides["iid"], membership.best["iid"][BEST][FOUND]
        fair = scores.out_of_sample(best, whole.scores["iid"][best])
        found.risks = expose(fleet.pool, whole, fair, scores.margins)
        sides.decisions = [{} for _ in fleet.models]  # Those were of the exact outputs.
        found.add_best(sides, fleet.rounded(), config, BEST_ROUNDED)
    found.left_out = left_out() | found.left_out
    return found


def measure_snapshot(fleet: Fleet, config: ConfigDict) -> Attacked:
    """Only what a path needs: validation and target accuracy, and the best attack on ``iid``."""
    found, pool, parts = Attacked([]), fleet.pool, []
    roles: dict[str, Any] = pool.roles | {"targets": (), "fitting": pool.fitting}
    in_target = np.isin(np.asarray(pool.rows.domains), pool.targets)
    for place in range(len(fleet)):
        predictions = fleet.predictions(place)
        design = design_contrasts(predictions, **roles, size=config.size, seed=place)
        iid = design.contrasts.get("iid")
        parts.append(Parts.of(iid, {}, alone=False) if iid else None)
        # The sources' other splits are given a name that nothing measures.
        splits = np.where(
            (predictions.splits == VAL) | in_target, np.asarray(predictions.splits), ""
        )
        measures = accuracy_measures(dataclasses.replace(predictions, splits=splits), **pool.roles)
        found.measures.append([each for each in measures if each.metric in _ON_PATHS])
    if any(parts):
        found.add_best(Sides("iid", parts, pool.records), fleet, config, BEST)
    return found
