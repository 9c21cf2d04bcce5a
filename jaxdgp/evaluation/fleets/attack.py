"""Attacks every model of a fleet, each with the other pairs as its references."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxdgp import cores
from jaxdgp.config.attacks import BEST, BEST_ROUNDED
from jaxdgp.evaluation import intervals
from jaxdgp.evaluation.accuracy import accuracy_measures
from jaxdgp.evaluation.attackers import Attack, load_attacks, trusted
from jaxdgp.evaluation.attributes import categorise
from jaxdgp.evaluation.canaries import add_canaries, canary_rows, one_score_each
from jaxdgp.evaluation.columns import record_groups
from jaxdgp.evaluation.contrasts import Contrast, Design, design_contrasts
from jaxdgp.evaluation.fleets.contrasts import FleetContrast, fitting_half
from jaxdgp.evaluation.fleets.exposure import Risks, group_measures, record_risks
from jaxdgp.evaluation.fleets.fleet import Fleet
from jaxdgp.evaluation.fleets.jackknife import Ranked, left_out_means
from jaxdgp.evaluation.fleets.roc import Curves, is_few, roc_statistics, tpr_errors
from jaxdgp.evaluation.fleets.scores import FleetScores
from jaxdgp.evaluation.leakage import epsilon_measures, gather_evidence, run_attacks
from jaxdgp.evaluation.membership import (
    LEAST_FALSE_POSITIVES,
    RATES,
    by_access,
    decision_measures,
    strongest,
    winner,
)
from jaxdgp.progress import progress
from jaxdgp.results.curves import Curve
from jaxdgp.types import VAL, Errors, Measure

# Each holds a model's evidence, and more would wait for Python's lock.
_MOST_THREADS = 4
_RANKED = ("auc", *(f"tpr@{rate}" for rate in RATES))
_ON_PATHS = ("accuracy/val", "auc/val", "accuracy/ood", "auc/ood")
_Measurer = Callable[..., Iterator[Ranked]]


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
    notes: list[list[str]]
    left_out: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    curves: dict[str, Curve] = dataclasses.field(default_factory=dict)
    risks: Risks | None = None


def attack_fleet(fleet: Fleet, config: ConfigDict) -> Attacked:
    """``config`` is the ``attacks`` section."""
    attack = _FleetAttack(fleet, config)
    # A user's attack need not be safe in threads.
    threads = 1 if config.extra else min(cores.threads(), _MOST_THREADS)
    with progress("Attacks", len(fleet), "model") as advance, ThreadPoolExecutor(threads) as pool:
        for place, fitted in enumerate(pool.map(attack.fit_to, range(len(fleet)))):
            attack.enter(place, *fitted)
            advance(1)
    for sides in attack.sides.values():
        sides.close(fleet.pool.units, attack.canaries)
    ranked = [each for name in attack.sides for each in attack.all_models(name)]
    attack.found.left_out = left_out_means(attack.scores, ranked)
    if "iid" in attack.sides and attack.sides["iid"].example.has_halves:
        scores = FleetScores(fleet.rounded(), attack.attacks, brief=True)
        attack.found.left_out |= left_out_means(scores, attack.best_of(scores, BEST_ROUNDED))
    return attack.found


def measure_snapshot(fleet: Fleet, config: ConfigDict) -> Attacked:
    """Only what a path needs: validation and target accuracy, and the best attack on ``iid``."""
    attack, pool = _FleetAttack(fleet, config, brief=True), fleet.pool
    roles: dict[str, Any] = pool.roles | {"targets": ()}
    for place, own in enumerate(attack.found.measures):
        predictions = fleet.predictions(place)
        design = design_contrasts(
            predictions,
            **roles,
            size=config.size,
            seed=place,
            fitting=attack.fitting,
        )
        if "iid" in design.contrasts:
            attack.enter_sides(place, design.contrasts["iid"])
        # The sources' other splits are given a name that nothing measures.
        wanted = (predictions.splits == VAL) | np.isin(np.asarray(pool.rows.domains), pool.targets)
        few = dataclasses.replace(
            predictions, splits=np.where(wanted, np.asarray(predictions.splits), "")
        )
        own += [each for each in accuracy_measures(few, **pool.roles) if each.metric in _ON_PATHS]
    if (sides := attack.sides.get("iid")) and sides.example.has_halves:
        sides.close(pool.units, attack.canaries)
        attack.found.left_out = left_out_means(attack.scores, attack.best_of(attack.scores, BEST))
    return attack.found


class _FleetAttack:
    def __init__(self, fleet: Fleet, config: ConfigDict, brief: bool = False) -> None:
        self.fleet, self.config, pool = fleet, config, fleet.pool
        self.found = Attacked([[] for _ in fleet.models], [[] for _ in fleet.models])
        self.attacks = load_attacks(config, audit=False)
        self.scores = FleetScores(fleet, self.attacks, brief)
        self.fitting, self.groups = fitting_half(pool), record_groups(pool.rows)
        self.attributes = categorise(pool.rows, self.found.notes[0])
        self.canaries = canary_rows(pool.rows, pool.sources)
        self.sides: dict[str, FleetContrast] = {}
        # By contrast, the scores of the attacks that go model by model.
        self.from_host: dict[str, dict[Attack, np.ndarray]] = {}

    def fit_to(
        self, place: int
    ) -> tuple[Design, dict[str, dict[Attack, np.ndarray]], list[Measure]]:
        """One model's contrasts, and the attacks that go model by model."""
        fleet, config, notes = self.fleet, self.config, self.found.notes[place]
        predictions = fleet.predictions(place)
        design = design_contrasts(
            predictions, **fleet.pool.roles, size=config.size, seed=place, fitting=self.fitting
        )
        add_canaries(design, predictions, self.canaries, config.size, place)
        notes += design.notes
        others = [attack for attack in self.attacks if attack not in self.scores.attacks]
        wanted = any(attack.needs & {"references", "online"} for attack in others)
        evidence, _ = gather_evidence(
            predictions, fleet.references(place) if wanted else None, design, notes
        )
        scores, measures = run_attacks(
            predictions,
            design,
            others,
            self.attributes,
            evidence,
            self.groups,
            config,
            place,
            notes,
        )
        return design, scores, measures

    def enter(
        self,
        place: int,
        design: Design,
        scores: dict[str, dict[Attack, np.ndarray]],
        measures: list[Measure],
    ) -> None:
        """Keeps what `fit_to` found, and adds the model's cuts and its bounds on epsilon."""
        fleet, rows = self.fleet, len(self.fitting)
        for name, contrast in design.contrasts.items():
            self.enter_sides(place, contrast)
            for attack, values in scores[name].items():
                if attack not in self.from_host[name]:
                    self.from_host[name][attack] = np.zeros((len(fleet), rows), np.float32)
                self.from_host[name][attack][place] = values
            scores[name] = {a: each[place].astype(float) for a, each in self._scores(name).items()}
            if name == "canary":
                scores[name] = one_score_each(scores[name], self.canaries, design.units)
            measures += [
                measure._replace(metric=f"mi/{name}/{attack.name}{measure.metric}")
                for attack, values in (scores[name].items() if contrast.has_halves else ())
                for measure in decision_measures(
                    contrast, attack, values, design.classes, place, self.groups
                )
            ]
        declared = {each.metric: each.value for each in fleet.models[place].measures}
        delta = declared.get("privacy/delta", 0.0)
        self.found.measures[place] += [
            *measures,
            *epsilon_measures(design, scores, False, delta, place),
        ]

    def enter_sides(self, place: int, contrast: Contrast) -> None:
        if contrast.name not in self.sides:
            empty = FleetContrast.empty(contrast, len(self.fleet), len(self.fitting))
            self.sides[contrast.name], self.from_host[contrast.name] = empty, {}
        self.sides[contrast.name].enter(place, contrast)

    def _scores(self, contrast: str) -> dict[Attack, np.ndarray]:
        found = self.scores.on(contrast) | self.from_host[contrast]
        return {attack: found[attack] for attack in self.attacks if attack in found}

    def all_models(self, name: str) -> Iterator[Ranked]:
        """Measures one contrast's curves, and yields those that lean on the references."""
        sides, scores = self.sides[name], self._scores(name)
        measure = self._measurer(sides, scores)
        for attack in scores:
            part = "scoring" if attack.is_fitted else "whole"
            if sides.weights[part].any():
                yield from measure(attack, part, attack.name)
        if not sides.example.has_halves:
            return
        summaries = self._summaries(sides, trusted(scores, biased=False))
        for title, rivals in by_access(summaries).items():
            best = strongest(rivals, sides.example, len(self.fleet))
            yield from self._measure_best(name, title, best, measure)
            self._copy_decisions(name, best["accuracy"].name, title)
            if (name, title) == ("iid", BEST):
                fair = self.scores.out_of_sample(best["tpr@0.01"], scores[best["tpr@0.01"]])
                self._expose(sides, sides.take(fair, "whole"))

    def best_of(self, seen: FleetScores, title: str) -> list[Ranked]:
        """The best attack on ``iid`` alone, among those that need no loop over the models."""
        sides, scores = self.sides["iid"], trusted(seen.on("iid"), biased=False)
        best = strongest(self._summaries(sides, scores), sides.example, len(self.fleet))
        return list(self._measure_best("iid", title, best, self._measurer(sides, scores)))

    def _measure_best(
        self, name: str, title: str, best: Mapping[str, Attack], measure: _Measurer
    ) -> Iterator[Ranked]:
        for statistic in _RANKED:
            yield from measure(best[statistic], "scoring", title, statistic.removeprefix("tpr"))
        for own in self.found.measures:
            own.append(winner(name, title, best))

    def _copy_decisions(self, name: str, attack: str, title: str) -> None:
        copied = {
            f"mi/{name}/{attack}/{kind}": f"mi/{name}/{title}/{kind}"
            for kind in ("accuracy", "advantage")
        }
        for own in self.found.measures:
            own += [
                each._replace(metric=copied[each.metric]) for each in own if each.metric in copied
            ]

    def _measurer(self, sides: FleetContrast, scores: Mapping[Attack, np.ndarray]) -> _Measurer:
        """A function that records, under a title, an attack's measures that end with ``only``."""
        name = sides.example.name
        known: dict[tuple[str, str], tuple[Curves, list[list[Measure]]]] = {}

        def measure(attack: Attack, part: str, title: str, only: str = "") -> Iterator[Ranked]:
            if (key := (attack.ranks_as, part)) not in known:
                known[key] = self._ranking_measures(sides, part, sides.take(scores[attack], part))
            curves, measures = known[key]
            prefix = f"mi/{name}/{title}"
            for found, own in zip(self.found.measures, measures, strict=True):
                found += [
                    m._replace(metric=prefix + m.metric) for m in own if m.metric.endswith(only)
                ]
            if name == "iid" and only in ("", "@0.01") and attack.ranks_as == attack.name:
                others = np.count_nonzero(sides.weights[part] < 0) // len(self.fleet)
                self.found.curves[title] = Curve(np.nanmean(curves.drawn, 0), int(others))
            if attack in self.scores.attacks and "references" in attack.needs:
                yield Ranked(prefix, only, attack, sides, part, curves)

        return measure

    def _summaries(
        self, sides: FleetContrast, scores: Mapping[Attack, np.ndarray]
    ) -> dict[Attack, list[float]]:
        """One attack is picked for the whole fleet, by these means on the fitting half."""
        means = {}
        for attack, values in scores.items():
            curves = roc_statistics(sides.take(values, "fitting"), sides.weights["fitting"])
            means[attack] = np.nanmean(np.c_[curves.auc, curves.advantage, curves.tpr], 0).tolist()
        return means

    def _ranking_measures(
        self, sides: FleetContrast, part: str, scores: np.ndarray
    ) -> tuple[Curves, list[list[Measure]]]:
        weights, groups = sides.weights[part], self.groups[sides.rows[part]]
        curves, units = (
            roc_statistics(scores, weights, groups),
            sides.units(part, self.fleet.pool.units),
        )
        errors = [tpr_errors(scores, weights, groups, curves, at) for at in range(len(RATES))]
        trials = int(np.count_nonzero(weights < 0))

        def share(metric: str, value: float, errors: np.ndarray) -> Measure:
            value = min(max(value, 0.0), 1.0)
            measure = intervals.Share(value, errors, units).measure(metric)
            return measure._replace(errors=Errors(errors.tolist(), units))

        def of_model(place: int) -> Iterator[Measure]:
            yield share("/auc", float(curves.auc[place]), curves.errors[place])
            for at, rate in enumerate(RATES):
                yield share(f"/tpr@{rate}", float(curves.tpr[place, at]), errors[at][place])
                yield Measure(f"/fpr@{rate}", float(curves.fpr[place, at]))
                # Many models give many trials, but cannot make up for a handful of records.
                few = is_few(min(trials, LEAST_FALSE_POSITIVES * units), rate)
                yield Measure(f"/flagged@{rate}", float(few))

        lacking = np.isnan(curves.auc)
        return curves, [[] if lacks else list(of_model(at)) for at, lacks in enumerate(lacking)]

    def _expose(self, sides: FleetContrast, scores: np.ndarray) -> None:
        rows, weights, pool = sides.rows["whole"], sides.weights["whole"], self.fleet.pool
        named = scores >= roc_statistics(scores, weights).cut[:, :1]
        by_group = group_measures(pool, self.attributes, rows, weights, named, self.groups)
        for found, own in zip(self.found.measures, by_group, strict=True):
            found += own
        margins = sides.take(self.scores.margins, "whole")
        self.found.risks = record_risks(pool, rows, weights, named, margins)
