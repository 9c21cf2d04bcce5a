"""Loads the attacks' files, and gives each the evidence that it needs."""

import contextlib
import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.attacks.core.arrays import namespace
from jaxdgp.attacks.core.panel import Panel
from jaxdgp.attacks.core.protocol import Cut, Evidence
from jaxdgp.config.attacks import CONTRASTS, NEEDS, users_attacks
from jaxdgp.errors import InputError
from jaxdgp.evaluation.contrasts import Contrast

# The order of results.csv. A file that is not named here comes last.
_ORDER = (
    *("classifier", "loss", "bounded_loss", "entropy", "modified_entropy"),
    *("scaled_loss", "lira", "lira_offline", "rmia", "fitted", "views", "weights"),
    *("quantile", "label_only", "baseline", "blind"),
)
# No reference was trained on a target's rows, so these contrasts take the offline attacks.
OFFLINE_CONTRASTS = ("ood", "shift")
_ROW_BY_ROW_NEEDS = {"outputs", "top_class", "references", "online"}


@dataclasses.dataclass(frozen=True)
class Attack:
    """An attack's file, with its options. Equal ones share a compiled program."""

    name: str
    module: ModuleType
    options: ConfigDict = dataclasses.field(hash=False)
    is_users: bool

    @property
    def needs(self) -> set[str]:
        return set(getattr(self.module, "NEEDS", ("outputs",)))

    @property
    def audits_only(self) -> bool:
        return getattr(self.module, "AUDITS_ONLY", False)

    @property
    def row_by_row(self) -> bool:
        return getattr(self.module, "ROW_BY_ROW", False) and self.needs <= _ROW_BY_ROW_NEEDS

    @property
    def on_panel(self) -> bool:
        return "panel" in self.needs

    @property
    def is_mapped(self) -> bool:
        """Whether a fleet scores it for all of its models at once, in compiled programs."""
        return self.row_by_row or self.on_panel

    @property
    def access(self) -> str:
        """What the attacker must have: ``outputs``, ``views`` or ``weights``."""
        return getattr(self.module, "ACCESS", "outputs")

    @property
    def is_scale_free(self) -> bool:
        return getattr(self.module, "SCALE_FREE", False)

    @property
    def reads_classes(self) -> bool:
        return getattr(self.module, "READS_CLASSES", False)

    @property
    def ranks_as(self) -> str:
        """Attacks that share this name share their scores."""
        return getattr(self.module, "RANKS_AS", self.name)

    def suits(self, contrast: str) -> bool:
        return contrast in getattr(self.module, "CONTRASTS", CONTRASTS)

    @property
    def sees_model(self) -> bool:
        return bool(self.needs & {"outputs", "top_class", "learner"})

    @property
    def is_blind(self) -> bool:
        return "covariates" in self.needs and not self.sees_model

    @property
    def is_fitted(self) -> bool:
        """Whether it has seen the fitting half, so that only the scoring half may judge it."""
        return bool(self.needs & {"fitting_half", "population", "learner", "panel"})

    def missing(self, parts: Mapping[str, Any]) -> list[str]:
        """Those of its needs that ``parts`` does not meet. A contrast brings its own halves."""
        return sorted(need for need in self.needs - {"fitting_half"} if NEEDS[need][0] not in parts)

    def score(self, parts: Mapping[str, Any]) -> np.ndarray | None:
        if self.on_panel:
            scores = parts["panel"].of_model(self, parts.get("online", False))
        else:
            scores = self._call("score", (len(parts["labels"]),), np, self._evidence(parts))
        self.require_finite(scores)
        return scores

    def traced(self, parts: Mapping[str, Any]) -> Any:
        """`score`, inside a compiled program."""
        return self._call("score", (len(parts["labels"]),), jnp, self._evidence(parts))

    def fit(self, practice: Panel | None) -> Any:
        with self._blamed("fit"):
            return self.module.fit(self.options, practice)

    @property
    def program(self) -> tuple[Any, ...]:
        """Equal for attacks on a panel that differ only in their names and signals."""
        return self.module.fit, self.module.score, str(self.options)

    def score_panel(self, panel: Panel, fitted: Any, online: bool) -> Any:
        evidence = Evidence(panel=panel, fitted=fitted, online=online)
        shape = panel.attacked(panel.member).shape
        return self._call("score", shape, namespace(panel.signals), evidence)

    def require_finite(self, scores: np.ndarray | None) -> None:
        if scores is not None and (bad := np.count_nonzero(~np.isfinite(scores))):
            raise InputError(
                f"score() of the attack '{self.name}' gave NaN or infinity for {bad:,} of "
                f"{scores.size:,} rows."
            )

    def _evidence(self, parts: Mapping[str, Any]) -> Evidence:
        wanted = ["labels", "classes", *(part for need in self.needs for part in NEEDS[need])]
        return Evidence(**{part: parts.get(part) for part in wanted})

    def decide(self, scores: np.ndarray, cut: Cut) -> np.ndarray:
        if not hasattr(self.module, "decide"):
            return cut(scores)
        said = self._call("decide", scores.shape, np, scores, cut)
        if said is None or not 0 <= said.min() <= said.max() <= 1:
            raise InputError(f"decide() of the attack '{self.name}' must give chances, 0 to 1.")
        return said

    def _call(self, function: str, shape: tuple[int, ...], xp: ModuleType, *arguments: Any) -> Any:
        with self._blamed(function):
            given = getattr(self.module, function)(self.options, *arguments)
            values = None if given is None else xp.asarray(given, float)
        if values is not None and values.shape != shape:
            raise InputError(
                f"{function}() of the attack '{self.name}' must give {math.prod(shape):,} numbers, "
                f"one a row, not {values.shape}."
            )
        return values

    @contextlib.contextmanager
    def _blamed(self, function: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self.is_users:
                raise
            what = f"{function}() of the attack '{self.name}'"
            raise InputError(f"{what} failed. {type(error).__name__}: {error}") from error


def load_attacks(config: ConfigDict, audit: bool) -> list[Attack]:
    """The built-in attacks and then the user's. ``config`` is the checked ``attacks`` section."""
    attacks = []
    for name in dict.fromkeys([*_ORDER, *registry.built_in("attack")]):
        module = registry.load("attack", name)
        options = ConfigDict({key: config[key] for key in module.default_config()})
        attacks.append(Attack(name, module, options, False))
    for name, module in users_attacks(config).items():
        attacks.append(Attack(name, module, config.options[name], True))
    return [attack for attack in attacks if audit or not attack.audits_only]


def leading_attacks(attacks: Iterable[Attack]) -> list[Attack]:
    """The first attack on the model alone, the first with references, and all of the user's."""
    first: dict[object, Attack] = {}
    for attack in attacks:
        if attack.is_users or (attack.sees_model and not attack.is_fitted):
            first.setdefault(
                attack.name if attack.is_users else "references" in attack.needs, attack
            )
    return list(first.values())


def trusted(scores: Mapping[Attack, np.ndarray], biased: bool) -> dict[Attack, np.ndarray]:
    """The scores that can only have come from the audited model, each under its first attack."""
    first: dict[str, Attack] = {}
    for attack in scores:
        if attack.sees_model and not (biased and "references" in attack.needs):
            first.setdefault(attack.ranks_as, attack)
    return {attack: scores[attack] for attack in first.values()}


def read_only(parts: Mapping[str, Any]) -> dict[str, Any]:
    """Views that keep one attack from spoiling the evidence of the next."""

    def view(part: Any) -> Any:
        return np.broadcast_to(part, part.shape) if isinstance(part, np.ndarray) else part

    return jax.tree.map(view, dict(parts))


def score_contrasts(
    attacks: Sequence[Attack],
    evidence: Mapping[Contrast, Mapping[str, Any]],
    fitting: np.ndarray,
) -> dict[str, dict[Attack, np.ndarray]]:
    """By contrast and attack, a score for every row. Equal evidence is scored only once.

    Args:
      evidence: the parts of each contrast's `Evidence`, but for the halves.
      fitting: whether each row is in the fitting half.
    """
    done: dict[tuple[str, object], np.ndarray | None] = {}
    scores: dict[str, dict[Attack, np.ndarray]] = {}
    for contrast, parts in evidence.items():
        scores[contrast.name] = {}
        for attack in attacks:
            by_halves = "fitting_half" in attack.needs
            suits = attack.suits(contrast.name)
            if attack.missing(parts) or not suits or (by_halves and not contrast.has_halves):
                continue
            own = by_halves or "learner" in attack.needs
            key = (
                attack.name,
                contrast.name if own else "online" in attack.needs and parts["online"],
            )
            if key not in done and by_halves:
                done[key] = _cross_fit(attack, contrast, parts, fitting)
            elif key not in done:
                done[key] = attack.score(parts)
            if (values := done[key]) is not None:
                scores[contrast.name][attack] = values
    return scores


def _cross_fit(
    attack: Attack, contrast: Contrast, parts: Mapping[str, Any], fitting: np.ndarray
) -> np.ndarray | None:
    found = []
    for half in (contrast.scoring, contrast.fitting):
        members, others = np.zeros((2, len(fitting)), bool)
        members[half.rows], others[half.rows] = half.positive, ~half.positive
        values = attack.score({**parts, "known_members": members, "known_others": others})
        if values is None:
            return None
        found.append(values)
    return np.where(fitting, found[0], found[1])
