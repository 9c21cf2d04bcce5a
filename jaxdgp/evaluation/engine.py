"""The one evaluation of a run, an audit and a fleet: from a `Record` to every model's measures."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.evaluation.attackers import Attack, trusted
from jaxdgp.evaluation.attributes import Attribute, categorise
from jaxdgp.evaluation.blocks import CPU_CELLS, blocks_of_models
from jaxdgp.evaluation.canaries import add_canaries, canary_rows, one_score_each
from jaxdgp.evaluation.columns import Records
from jaxdgp.evaluation.contrasts import design_contrasts
from jaxdgp.evaluation.learners import Lessons, fit_learners
from jaxdgp.evaluation.membership import Membership, Scores, by_access
from jaxdgp.evaluation.sides import Parts, Sides
from jaxdgp.evaluation.target import Target
from jaxdgp.evaluation.threads import in_threads, started
from jaxdgp.evaluation.thresholds import decision_measures
from jaxdgp.models.nn import ops
from jaxdgp.progress import progress
from jaxdgp.types import Measure, Predictions, References

# A CPU trains the learnt attackers of this many small models at once, and an accelerator of many.
_MODELS_A_CORE = 4
# The learners see only a sample of the rows, so a block may hold this many times a cache's logits.
_CACHES_A_BLOCK = 16


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Record:
    """All that the attacks ever see. A run or an audit has one attacked model, and a fleet many.

    Attributes:
      seeds: one for each attacked model.
      deltas: of each one's guarantee, or 0, for the bounds on epsilon.
      predictions, references: of the model at a place. All are of the same rows.
      roles: the keywords of `design_contrasts` that say what the rows are.
      mapped: of a fleet, the scores on a contrast of each attack that `Attack.is_mapped`.
    """

    seeds: Sequence[int]
    deltas: Sequence[float]
    predictions: Callable[[int], Predictions]
    references: Callable[[int], References | None]
    roles: Mapping[str, Any]
    mapped: Callable[[str], Scores] | None = None


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Evaluation:
    """What the attacks found.

    Attributes:
      membership: its measures also hold ``ai/*`` and the lower bounds on epsilon.
      notes: of each model, the sentences that a reader of its measures needs.
      first: the first model, with all that was done for it.
    """

    membership: Membership
    notes: list[list[str]]
    sides: dict[str, Sides]
    scores: dict[str, Scores]
    attributes: Sequence[Attribute]
    records: Records
    first: Target


class _Kept(NamedTuple):
    """Of one model. ``scores`` lacks the mapped ones, and only the first has a ``target``."""

    contrasts: dict[str, Parts]
    scores: dict[str, dict[Attack, np.ndarray]]
    measures: list[Measure]
    notes: list[str]
    target: Target | None


def evaluate(
    record: Record, attacks: Sequence[Attack], config: ConfigDict, audit: bool = False
) -> Evaluation:
    """Attacks membership on each contrast that the rows allow, and infers each attribute.

    Args:
      config: the ``attacks`` section.
      audit: picks ``best`` even without references.
    """
    engine, count = _Engine(record, attacks, config, audit), len(record.seeds)
    cells, on_cpu = engine.rows.logits.size, ops.path() == "cpu"
    cells = max(cells // _CACHES_A_BLOCK, CPU_CELLS // _MODELS_A_CORE) if on_cpu else cells
    # A user's attack need not be safe in threads.
    each_of: Any = map if config.extra else in_threads
    kept: list[_Kept] = []
    with progress("Attacks", count, "model") as advance:
        for block in each_of(engine.attack, blocks_of_models(count, cells, on_cpu)):
            kept += block
            advance(len(block))
    first = kept[0].target
    assert first is not None
    picks = audit or record.mapped is not None or "reference_member" in first.evidence
    names = [*dict.fromkeys(name for each in kept for name in each.contrasts)]
    sides = {n: Sides(n, [each.contrasts.get(n) for each in kept], engine.records) for n in names}
    scores = {name: engine.join(name, kept) for name in names}

    def measure(name: str) -> Membership:
        own = Membership([[] for _ in kept])
        rivals = by_access(trusted(scores[name], first.biased)) if picks else {}
        own.add(sides[name], scores[name], rivals)
        return own

    membership = Membership([[] for _ in kept])
    for own in in_threads(measure, names):
        membership.join(own)
    for measures, each in zip(membership.measures, kept, strict=True):
        measures += each.measures
    return Evaluation(
        membership=membership,
        notes=[each.notes for each in kept],
        sides=sides,
        scores=scores,
        attributes=engine.attributes,
        records=engine.records,
        first=first,
    )


class _Engine:
    def __init__(
        self, record: Record, attacks: Sequence[Attack], config: ConfigDict, audit: bool
    ) -> None:
        self.record, self.attacks, self.config, self.audit = record, attacks, config, audit
        self.rows, self._notes = record.predictions(0), list[str]()
        self.records = Records.of(self.rows)
        self.attributes = categorise(self.rows, self._notes)
        self.canaries = canary_rows(self.rows, record.roles["sources"])
        self._one_by_one = [each for each in attacks if not (record.mapped and each.is_mapped)]
        self._mapped = functools.cache(self._mapped_scores)

    def attack(self, block: slice) -> list[_Kept]:
        places = range(len(self.record.seeds))[block]
        targets = [self._target(place) for place in places]
        lessons = [
            Lessons(each.tasks(self.attributes, self.config), each.predictions, each.seed)
            for each in targets
        ]
        learning = [attack for attack in self._one_by_one if "learner" in attack.needs]
        # The learners compile and train on one core, while the other attacks take another.
        learners = started(fit_learners, lessons, self.config)
        for target in targets:
            target.score([attack for attack in self._one_by_one if attack not in learning], {})
        kept = []
        for place, target, own in zip(places, targets, learners(), strict=True):
            target.score(learning, own)
            kept.append(self._finish(place, target, target.infer(own, self.records.groups)))
        return kept

    def _target(self, place: int) -> Target:
        record, size, seed = self.record, self.config.size, self.record.seeds[place]
        predictions = record.predictions(place)
        design = design_contrasts(predictions, **record.roles, size=size, seed=seed)
        add_canaries(design, predictions, self.canaries, size, seed)
        target = Target(predictions, design, seed, [*design.notes, *self._notes])
        wanted = any(attack.needs & {"references", "online"} for attack in self._one_by_one)
        target.gather(record.references(place) if wanted else None, self.audit)
        return target

    def _finish(self, place: int, target: Target, inferred: list[Measure]) -> _Kept:
        design, groups = target.design, self.records.groups
        target.note_idle(self._one_by_one)
        if "canary" in target.scores:
            target.scores["canary"] = self._per_canary(target.scores["canary"])
        own = target.scores
        target.scores = {
            name: self._in_order(found | {a: s[place] for a, s in self._mapped(name).items()})
            for name, found in own.items()
        }
        target.add_matched()
        parts = {}
        for name, contrast in design.contrasts.items():
            scores = target.scores[name]
            decided = decision_measures(contrast, scores, design.classes, target.seed, groups)
            parts[name] = Parts.of(contrast, decided, alone=len(self.record.seeds) == 1)
        measures = [*inferred, *target.epsilon_measures(self.record.deltas[place])]
        return _Kept(parts, target.scores | own, measures, target.notes, None if place else target)

    def join(self, name: str, kept: Sequence[_Kept]) -> Scores:
        """Every attack's ``[models, rows]`` scores on a contrast."""
        own = [each.scores.get(name, {}) for each in kept]
        if len(own) == 1:
            return self._in_order({attack: scores[None] for attack, scores in own[0].items()})
        blank = np.zeros(len(self.records.units))
        joined = {
            attack: np.array([each.get(attack, blank) for each in own], np.float32)
            for attack in self._one_by_one
            if any(attack in each for each in own)
        }
        return self._in_order(joined | dict(self._mapped(name)))

    def _mapped_scores(self, name: str) -> Scores:
        scores = self.record.mapped(name) if self.record.mapped else {}
        return self._per_canary(scores) if name == "canary" else scores

    def _per_canary(self, scores: Scores) -> dict[Attack, np.ndarray]:
        units = self.records.units
        return {a: one_score_each(each, self.canaries, units) for a, each in scores.items()}

    def _in_order(self, scores: Scores) -> dict[Attack, np.ndarray]:
        return {attack: scores[attack] for attack in self.attacks if attack in scores}
