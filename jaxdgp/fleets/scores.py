"""Every model's score for every row, by each attack that fits nothing, on the device."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdgp.attacks import entropy, margin, modified_entropy
from jaxdgp.attacks.fleet import ReferenceScores, pair_sums, reference_scores
from jaxdgp.fleets.fleet import Fleet

# No reference was trained on a target's rows, so these contrasts take the offline attacks.
_OFFLINE = ("ood", "shift")
WITH_REFERENCES = ("lira", "lira_offline", "rmia")
ON_DEVICE = ("loss", "bounded_loss", "entropy", "modified_entropy", *WITH_REFERENCES)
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


class WithReferences:
    """LiRA and RMIA, from a fleet's ``[models, rows]`` margins and membership."""

    def __init__(self, margins: np.ndarray, member: np.ndarray, rmia_a: float) -> None:
        self.margins, self._rmia_a = margins, rmia_a
        self._centred, self._sums = pair_sums(margins, member)

    def compared(self, count: int, without: int | None = None) -> ReferenceScores:
        """The scores of the first ``count`` models.

        Args:
          without: a pair that is nobody's reference, for a jackknife.
        """
        pairs, parts = np.arange(len(self._sums)), []
        chosen = (pairs[:, None] != pairs) & (pairs != without)
        for block in blocks(count // 2, 10 * self.margins.shape[1]):
            models = slice(2 * block.start, 2 * block.stop)
            given = self.margins[models], self._centred[models], self._sums, chosen[block]
            parts.append(reference_scores(*given, self._rmia_a))
        return ReferenceScores(*map(np.concatenate, zip(*parts, strict=True)))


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
