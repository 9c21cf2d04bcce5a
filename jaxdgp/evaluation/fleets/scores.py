"""Every model's score for every row, by the attacks that need no loop over the models.

An attack's file is written for one model. Here it is mapped over the models, and compiled.
"""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdgp import cores
from jaxdgp.attacks.core.references import compare, in_pool, pooled_sums
from jaxdgp.attacks.core.scores import margin
from jaxdgp.config.attacks import CONTRASTS
from jaxdgp.evaluation.attackers import OFFLINE_CONTRASTS, Attack
from jaxdgp.evaluation.fleets.contrasts import fitting_half
from jaxdgp.evaluation.fleets.fleet import Fleet
from jaxdgp.evaluation.panels import Panels, pooled_units

_CELLS_PER_BLOCK = 2**22
# Few enough for a core's cache.
_CPU_CELLS = 2**16
# By an attack's name, and whether it was told that the rows have references of both kinds.
Compared = dict[tuple[str, bool], Any]


def blocks(models: int, cells: int) -> list[slice]:
    """Equal blocks of models, so one compilation, of a bounded size. Each model has ``cells``."""
    most = max(_CELLS_PER_BLOCK // cells, 1)
    size = max(count for count in range(1, min(most, models) + 1) if models % count == 0)
    return [slice(start, start + size) for start in range(0, models, size)]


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
    attacks: Sequence[Attack],
    margins: Array,
    member: Array,
    labels: Array,
    chosen: Array,
    pooled: Array,
) -> Compared:
    """``[pairs, 2, rows]`` for the first pairs. The other arguments are those of `compare`."""

    def of_model(margins: Array, inside: Any, outside: Any) -> Compared:
        parts = {"labels": labels, "classes": labels, "margins": margins}
        parts |= {"trained_with": inside, "trained_without": outside}
        return {
            (attack.name, online): attack.traced(parts | {"online": online})
            for attack in attacks
            for online in _modes(attack)
        }

    attacked = margins[: 2 * len(chosen)].reshape(len(chosen), 2, -1)
    of_pair = jax.vmap(of_model, in_axes=(0, None, None))
    return jax.vmap(of_pair)(attacked, *compare(margins, member, chosen, pooled))


_pooled_sums = jax.jit(pooled_sums)


class WithReferences:
    """The attacks that need references, from a fleet's ``[models, rows]`` margins and members."""

    def __init__(
        self, attacks: Sequence[Attack], margins: np.ndarray, member: np.ndarray, labels: np.ndarray
    ) -> None:
        self.margins = margins
        self._attacks = tuple(a for a in attacks if a.row_by_row and "references" in a.needs)
        cells = _CPU_CELLS if jax.default_backend() == "cpu" else _CELLS_PER_BLOCK
        size = min(max(cells // len(margins), 1), 1 << (margins.shape[1] - 1).bit_length())

        pool = in_pool(member)

        def block(start: int) -> tuple[slice, Any]:
            rows = slice(start, start + size)
            extra = 0, size - len(pool[rows])
            models = (np.pad(each[:, rows], ((0, 0), extra)) for each in (margins, member))
            return rows, jax.device_put(
                (*models, *(np.pad(e[rows], extra) for e in (labels, pool)))
            )

        self._blocks = [block(start) for start in range(0, margins.shape[1], size)]

    def compared(self, count: int, without: int | None = None) -> Compared:
        """The scores of the first ``count`` models, each with the other pairs as its references.

        Args:
          without: a pair that is nobody's reference, for a jackknife.
        """
        chosen = jnp.asarray(self._chosen(count, without))
        found: Compared = {}

        def pool_one(rows: slice, block: Any) -> np.ndarray:
            return np.asarray(_pooled_sums(*block[:2], chosen, block[3]), np.float64)

        def score_one(rows: slice, block: Any) -> None:
            for key, part in compared_scores(self._attacks, *block[:3], chosen, pooled).items():
                if part is not None:
                    whole = found.setdefault(key, np.empty((count, self.margins.shape[1]), "f4"))
                    whole[:, rows] = np.asarray(part).reshape(count, -1)[:, : len(whole[0, rows])]

        with ThreadPoolExecutor(cores.threads()) as threads:
            pooled = jnp.asarray(sum(threads.map(pool_one, *zip(*self._blocks, strict=True))))
            list(threads.map(score_one, *zip(*self._blocks, strict=True)))
        return found

    def _chosen(self, count: int, without: int | None) -> np.ndarray:
        pairs = np.arange(len(self.margins) // 2)
        return (pairs[: count // 2, None] != pairs) & (pairs != without)


class FleetScores(WithReferences):
    """The attacks on one fleet. Scores are ``[models, rows]``, and higher for members.

    ``brief`` keeps to one output a row, and to ``iid``.
    """

    def __init__(self, fleet: Fleet, attacks: Sequence[Attack], brief: bool = False) -> None:
        attacks = [attack for attack in attacks if not brief or attack.access == "outputs"]
        self.attacks = [attack for attack in attacks if attack.row_by_row or attack.on_panel]
        alone = tuple(a for a in self.attacks if a.row_by_row and "references" not in a.needs)
        labels, parts = fleet.pool.rows.labels, []
        for block in blocks(len(fleet), fleet.models[0].logits.size):
            logits = np.stack([model.logits for model in fleet.models[block]])
            parts.append(jax.device_get(own_scores(alone, logits, labels)))
        margins, self._own = jax.tree.map(lambda *each: np.concatenate(each), *parts)
        super().__init__(attacks, margins, fleet.member, labels)
        self._panels = _panels_of(fleet)
        self._whole = self.compared(len(fleet))
        for attack in (attack for attack in self.attacks if attack.on_panel):
            for online in (is_online(attack, "iid"),) if brief else _modes(attack):
                self._whole[attack.name, online] = self.on_panel(attack, online, len(fleet))
        for attack in self.attacks:
            for scores in (self._own.get(attack.name), on_contrast(self._whole, attack, "iid")):
                attack.require_finite(scores)

    def on_panel(
        self, attack: Attack, online: bool, count: int, without: int | None = None
    ) -> np.ndarray | None:
        """As `compared` does, for one attack that learns. What it has fitted stays as it is."""
        return self._panels.scores(attack, online, self._chosen(count, without))

    def out_of_sample(self, attack: Attack, scores: np.ndarray) -> np.ndarray:
        """Its scores on ``iid``, with those of the fitting half by a fit on the other half."""
        if not attack.on_panel:
            return scores
        chosen = self._chosen(len(scores), None)
        other = self._panels.scores(attack, is_online(attack, "iid"), chosen, swapped=True)
        return scores if other is None else np.where(self._panels.fitting, other, scores)

    def on(self, contrast: str) -> dict[Attack, np.ndarray]:
        """Of each attack that suits a contrast."""
        found = {
            attack: self._own.get(attack.name, on_contrast(self._whole, attack, contrast))
            for attack in self.attacks
            if attack.suits(contrast)
        }
        return {attack: scores for attack, scores in found.items() if scores is not None}


def _panels_of(fleet: Fleet) -> Panels:
    pool, models = fleet.pool, fleet.models
    return Panels(
        pool.rows.labels,
        [model.logits for model in models],
        fleet.member,
        fitting=fitting_half(pool),
        signals={
            key: np.stack([each.signals[key] for each in models]) for key in models[0].signals
        },
        units=pooled_units(pool.units, models[0].half | models[1].half),
        splits=pool.rows.splits,
    )


def _modes(attack: Attack) -> tuple[bool, ...]:
    return tuple({is_online(attack, name) for name in CONTRASTS if attack.suits(name)})


def is_online(attack: Attack, contrast: str) -> bool:
    return "online" in attack.needs and contrast not in OFFLINE_CONTRASTS


def on_contrast(compared: Compared, attack: Attack, contrast: str) -> Any:
    """An attack's scores, or None if it has none there."""
    return compared.get((attack.name, is_online(attack, contrast)))
