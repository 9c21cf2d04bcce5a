"""Every model's score for every row, by each attack that fits nothing, on the device."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdgp.attacks import entropy, margin, modified_entropy
from jaxdgp.attacks.fleet import ReferenceScores, pooled_sums, reference_scores
from jaxdgp.fleets.fleet import Fleet
from jaxdgp.runtime import cores

# No reference was trained on a target's rows, so these contrasts take the offline attacks.
_OFFLINE = ("ood", "shift")
WITH_REFERENCES = ("lira", "lira_offline", "rmia")
ON_DEVICE = ("loss", "bounded_loss", "entropy", "modified_entropy", *WITH_REFERENCES)
_CELLS_PER_BLOCK = 2**22
# Few enough for a core's cache.
_CPU_CELLS = 2**16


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


class WithReferences:
    """LiRA and RMIA, from a fleet's ``[models, rows]`` margins and membership."""

    def __init__(self, margins: np.ndarray, member: np.ndarray, rmia_a: float) -> None:
        self.margins, self._rmia_a = margins, rmia_a
        cells = _CPU_CELLS if jax.default_backend() == "cpu" else _CELLS_PER_BLOCK
        size = min(max(cells // len(margins), 1), 1 << (margins.shape[1] - 1).bit_length())

        def block(start: int) -> tuple[slice, Any]:
            rows = slice(start, start + size)
            real = np.arange(start, start + size) < margins.shape[1]
            extra = (0, 0), (0, size - int(real.sum()))
            return rows, jax.device_put(
                (*(np.pad(x[:, rows], extra) for x in (margins, member)), real)
            )

        self._blocks = [block(start) for start in range(0, margins.shape[1], size)]

    def compared(self, count: int, without: int | None = None) -> ReferenceScores:
        """The scores of the first ``count`` models.

        Args:
          without: a pair that is nobody's reference, for a jackknife.
        """
        pairs = np.arange(len(self.margins) // 2)
        chosen = jnp.asarray((pairs[: count // 2, None] != pairs) & (pairs != without))
        shape = count, self.margins.shape[1]
        found = ReferenceScores(*(np.empty(shape, np.float32) for _ in ReferenceScores._fields))

        def pool_one(rows: slice, block: Any) -> np.ndarray:
            return np.asarray(pooled_sums(*block[:2], chosen, block[2]), np.float64)

        def score_one(rows: slice, block: Any) -> None:
            scores = reference_scores(*block[:2], chosen, pooled, self._rmia_a)
            for whole, part in zip(found, scores, strict=True):
                whole[:, rows] = np.asarray(part)[:, : whole[:, rows].shape[1]]

        with ThreadPoolExecutor(cores.threads()) as threads:
            pooled = jnp.asarray(sum(threads.map(pool_one, *zip(*self._blocks, strict=True))))
            list(threads.map(score_one, *zip(*self._blocks, strict=True)))
        return found


class FleetScores(WithReferences):
    """The attacks on one fleet. Scores are ``[models, rows]``, and higher for members."""

    def __init__(self, fleet: Fleet, rmia_a: float = 0.3) -> None:
        labels, parts = jnp.asarray(fleet.pool.rows.labels), []
        for block in blocks(len(fleet), fleet.models[0].logits.size):
            logits = np.stack([model.logits for model in fleet.models[block]])
            parts.append(jax.device_get(_own_scores(logits, labels)))
        margins, self._entropy, self._modified = map(np.concatenate, zip(*parts, strict=True))
        super().__init__(margins, fleet.member, rmia_a)
        self._whole = self.compared(len(fleet))

    def on(self, contrast: str) -> dict[str, np.ndarray]:
        """By the name of each attack that suits a contrast. Equal scores are one array."""
        return {
            "loss": self.margins,
            "bounded_loss": self.margins,
            "entropy": self._entropy,
            "modified_entropy": self._modified,
            **by_name(self._whole, contrast),
        }


def by_name(scores: ReferenceScores, contrast: str) -> dict[str, np.ndarray]:
    if contrast in _OFFLINE:
        return {"lira_offline": scores.lira_offline, "rmia": scores.rmia_offline}
    return {name: getattr(scores, name) for name in WITH_REFERENCES}
