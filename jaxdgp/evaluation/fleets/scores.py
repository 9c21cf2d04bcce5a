"""Every model's score for every row, by the attacks that need no loop over the models.

An attack's file is written for one model. Here it is mapped over the models, and compiled.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxdgp.attacks.core.references import compare, in_pool, pooled_sums
from jaxdgp.attacks.core.scores import margin
from jaxdgp.config.attacks import CONTRASTS
from jaxdgp.evaluation.attackers import OFFLINE_CONTRASTS, Attack
from jaxdgp.evaluation.blocks import RowBlocks, blocks_of_models
from jaxdgp.evaluation.canaries import canary_rows, one_score_each
from jaxdgp.evaluation.fleets.fleet import Fleet
from jaxdgp.evaluation.panels import Panels, pooled_units
from jaxdgp.models.nn import ops

# An attack, and whether it is told that the rows have references of both kinds.
Mode = tuple[Attack, bool]


@functools.partial(jax.jit, static_argnums=0)
def own_scores(attacks: Sequence[Attack], logits: Array, labels: Array) -> tuple[Array, dict]:
    """The margins of ``[models, rows, classes]`` logits, and the scores by each attack's name."""

    def of_model(logits: Array) -> tuple[Array, dict]:
        parts = {"labels": labels, "classes": labels, "logits": logits}
        parts |= {"margins": margin(logits, labels), "correct": logits.argmax(1) == labels}
        return parts["margins"], {attack.name: attack.traced(parts) for attack in attacks}

    return jax.vmap(of_model)(logits)


@functools.partial(jax.jit, static_argnums=0)
def compared_scores(
    modes: Sequence[Mode],
    margins: Array,
    member: Array,
    labels: Array,
    chosen: Array,
    places: Array,
    pooled: Array,
) -> list[Array | None]:
    """``[places, 2, rows]``, of the pairs at ``places``. The rest is as `compare` takes it."""

    def of_model(margins: Array, inside: Any, outside: Any) -> list[Array | None]:
        parts = {"labels": labels, "classes": labels, "margins": margins}
        parts |= {"trained_with": inside, "trained_without": outside}
        return [attack.traced(parts | {"online": online}) for attack, online in modes]

    attacked = margins.reshape(chosen.shape[1], 2, -1)[places]
    of_pair = jax.vmap(of_model, in_axes=(0, None, None))
    return jax.vmap(of_pair)(attacked, *compare(margins, member, chosen, pooled))


_pooled_sums = jax.jit(pooled_sums)


def sets_of(pairs: int, attacked: Sequence[int] | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A `Panel`'s ``chosen`` and ``places``, for each pair against the others.

    Each of the pairs ``attacked`` instead comes once for every pair, which is then no reference.
    Both forms can so have one shape, and share their compilations.
    """
    every = np.arange(pairs, dtype=np.int32)
    places = every if attacked is None else np.repeat(every[attacked], pairs)
    return (places[:, None] != every) & (np.resize(every, len(places))[:, None] != every), places


class WithReferences:
    """Attacks that go row by row with references, on ``[models, rows]`` margins and members."""

    def __init__(
        self, attacks: Sequence[Attack], margins: np.ndarray, member: np.ndarray, labels: np.ndarray
    ) -> None:
        own = [attack for attack in attacks if attack.row_by_row and "references" in attack.needs]
        self._modes = tuple((attack, online) for attack in own for online in _modes(attack))
        self._blocks = RowBlocks([margins, member, labels, in_pool(member)])

    def scores(self, chosen: np.ndarray, places: np.ndarray) -> dict[Mode, np.ndarray | None]:
        """The arguments are those of `sets_of`."""
        sets = jax.device_put((chosen, places))
        sums = self._blocks.map(lambda m, member, _, pool: _pooled_sums(m, member, sets[0], pool))
        pooled = jax.device_put(sums.sum(-1, dtype=float).astype("f4").reshape(6, -1, 1))
        found = self._blocks.map(lambda *b: compared_scores(self._modes, *b[:3], *sets, pooled))
        return dict(zip(self._modes, found, strict=True))


class FleetScores:
    """The attacks on one fleet. Scores are ``[models, rows]``, and higher for members.

    ``brief`` keeps to one output a row, and to ``iid``.
    """

    def __init__(self, fleet: Fleet, attacks: Sequence[Attack], brief: bool = False) -> None:
        attacks = [attack for attack in attacks if not brief or attack.access == "outputs"]
        self.attacks = [attack for attack in attacks if attack.is_mapped]
        alone = tuple(a for a in self.attacks if a.row_by_row and "references" not in a.needs)
        self._pool, labels, parts = fleet.pool, fleet.pool.rows.labels, []
        on_cpu = ops.path() == "cpu"
        for block in blocks_of_models(len(fleet), fleet.models[0].logits.size, on_cpu):
            logits = np.stack([model.logits for model in fleet.models[block]])
            parts.append(jax.device_get(own_scores(alone, logits, labels)))
        self.margins, self._own = jax.tree.map(lambda *each: np.concatenate(each), *parts)
        self._by_row = WithReferences(attacks, self.margins, fleet.member, labels)
        self._panels, self._pairs = _panels_of(fleet), len(fleet) // 2
        sets = sets_of(self._pairs)
        self._whole = self._by_row.scores(*sets)
        for attack in (attack for attack in self.attacks if attack.on_panel):
            for online in (is_online(attack, "iid"),) if brief else _modes(attack):
                self._whole[attack, online] = self._panels.scores(attack, online, *sets)
        for attack, scores in self.on("iid").items():
            attack.require_finite(scores)

    def on(self, contrast: str) -> dict[Attack, np.ndarray]:
        """Of each attack that suits a contrast."""
        found = {
            a: self._own.get(a.name, self._whole.get((a, is_online(a, contrast))))
            for a in self.attacks
            if a.suits(contrast)
        }
        return {attack: scores for attack, scores in found.items() if scores is not None}

    def again(self, wanted: Mapping[Mode, np.ndarray], attacked: Sequence[int]) -> dict[Mode, Any]:
        """Some pairs' scores, with each pair in turn as no reference; see `sets_of`.

        Only the rows that ``wanted`` marks are sure to be scored. What was fitted stays as it is.
        """
        sets = sets_of(self._pairs, attacked)
        found = {m: self._panels.scores(*m, *sets, at) for m, at in wanted.items() if m[0].on_panel}
        return found if len(found) == len(wanted) else found | self._by_row.scores(*sets)

    def out_of_sample(self, attack: Attack, scores: np.ndarray) -> np.ndarray:
        """Its scores on ``iid``, with those of the fitting half by a fit on the other half."""
        if not attack.on_panel:
            return scores
        online, fitting = is_online(attack, "iid"), self._pool.fitting
        other = self._panels.scores(attack, online, *sets_of(self._pairs), fitting, swapped=True)
        return scores if other is None else np.where(fitting, other, scores)

    def per_canary(self, scores: np.ndarray) -> np.ndarray:
        pool = self._pool
        return one_score_each(scores, canary_rows(pool.rows, pool.sources), pool.records.units)


def _panels_of(fleet: Fleet) -> Panels:
    pool, models = fleet.pool, fleet.models
    return Panels(
        pool.rows.labels,
        [model.logits for model in models],
        fleet.member,
        fitting=pool.fitting,
        signals={
            key: np.stack([each.signals[key] for each in models]) for key in models[0].signals
        },
        units=pooled_units(pool.records.units, models[0].half | models[1].half),
        splits=pool.rows.splits,
    )


def _modes(attack: Attack) -> list[bool]:
    return sorted({is_online(attack, name) for name in CONTRASTS if attack.suits(name)})


def is_online(attack: Attack, contrast: str) -> bool:
    return "online" in attack.needs and contrast not in OFFLINE_CONTRASTS
