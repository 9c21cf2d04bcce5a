"""Every model's score for every row, by each attack that fits nothing, on the device."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdgp.attacks import entropy, margin, modified_entropy
from jaxdgp.attacks.fleet import reference_scores
from jaxdgp.fleets.fleet import Fleet

# No reference was trained on a target's rows, so these contrasts take the offline attacks.
_OFFLINE = ("ood", "shift")
_CELLS_PER_BLOCK = 2**22


def blocks(models: int, cells: int) -> list[slice]:
    """Equal blocks of models, so one compilation, of a bounded size. Each model has ``cells``."""
    most = max(_CELLS_PER_BLOCK // cells, 1)
    size = max(count for count in range(1, min(most, models) + 1) if models % count == 0)
    return [slice(start, start + size) for start in range(0, models, size)]


@jax.jit
def _own_scores(logits: Array, labels: Array) -> tuple[Array, ...]:
    def of_model(logits: Array) -> tuple[Array, ...]:
        return margin(logits, labels), -entropy(logits), -modified_entropy(logits, labels)

    return jax.vmap(of_model)(logits)


class FleetScores:
    """The attacks on one fleet. Scores are ``[models, rows]``, and higher for members."""

    def __init__(self, fleet: Fleet, rmia_a: float = 0.3) -> None:
        labels, parts = jnp.asarray(fleet.pool.rows.labels), []
        for block in blocks(len(fleet), fleet.models[0].logits.size):
            logits = np.stack([model.logits for model in fleet.models[block]])
            parts.append(jax.device_get(_own_scores(logits, labels)))
        self.margins, self._entropy, self._modified = map(np.concatenate, zip(*parts, strict=True))
        self._given = jnp.asarray(self.margins), jnp.asarray(fleet.member)
        self._rmia_a = rmia_a
        self._with_references = functools.lru_cache(2)(self._compare)

    def _compare(self, without: int | None) -> tuple[np.ndarray, ...]:
        usable = np.arange(len(self.margins) // 2) != without
        return tuple(jax.device_get(reference_scores(*self._given, usable, self._rmia_a)))

    def on(self, contrast: str, without: int | None = None) -> dict[str, np.ndarray]:
        """By the name of each attack that suits a contrast. Equal scores are one array.

        Args:
          without: a pair that is nobody's reference, for a jackknife. Its own models keep their
            places, and their scores.
        """
        lira, lira_offline, rmia, rmia_offline = self._with_references(without)
        online = contrast not in _OFFLINE
        return {
            "loss": self.margins,
            "bounded_loss": self.margins,
            "entropy": self._entropy,
            "modified_entropy": self._modified,
            **({"lira": lira} if online else {}),
            "lira_offline": lira_offline,
            "rmia": rmia if online else rmia_offline,
        }
